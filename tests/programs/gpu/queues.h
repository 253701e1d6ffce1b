/* What the stand-ins for the driver and for NVML share, in the file "queues" of the working directory. */
#include <fcntl.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { PERIOD = 100000000, PERIODS = 4096, CARDS = 8 };

/* In nanoseconds of Unix time: when its work will be done, and how much of each period that takes. */
struct queue {
    unsigned long end, busy[PERIODS];
};

static inline struct queue *map_queues(void)
{
    int file = open("queues", O_RDWR | O_CREAT, 0666);
    size_t size = CARDS * sizeof(struct queue);
    void *queues = ftruncate(file, size) ? NULL : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return (struct queue *)queues;
}

static inline unsigned long unix_time(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000000000ul + now.tv_nsec;
}
