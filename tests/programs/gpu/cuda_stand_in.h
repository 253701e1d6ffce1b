/* What a program may ask of the stand-in for CUDA's driver. */
#ifdef __cplusplus
extern "C" {
#endif
void start_cuda(void);
struct CUctx_st *create_context(int device);
void destroy_context(struct CUctx_st *);
/* A size below 0 makes it fail. */
void launch(struct CUctx_st *, const char *name, long size);
void launch_in_graph(struct CUctx_st *, const char *name, long size);
/* In, out or to a peer, by the first letter. */
void copy(struct CUctx_st *, char direction, long bytes);
void drop_records(long count);
/* Tells CUPTI's user what record_cupti.cpp has written down on a real GPU. */
void replay(struct CUctx_st *, const char *path);
#ifdef __cplusplus
}
/* When the calling thread's next kernel or copy starts, unless it is 0. */
extern thread_local unsigned long next_start;
#endif
