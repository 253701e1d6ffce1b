! Adds two matrices for a second of CPU time. At -O2, GCC 12 vectorises the outer loop.
program order
    integer, parameter :: n = 2048
    real(8), allocatable :: a(:, :), b(:, :)
    real(8) :: seconds = 0
    allocate(a(n, n), b(n, n), source=1d0)
    do while (seconds < 1)
#ifdef MENDED
        do j = 1, n
            do i = 1, n
#else
        do i = 1, n
            do j = 1, n
#endif
                a(i, j) = a(i, j) + 2 * b(i, j) ! at: order
            end do
        end do
        call cpu_time(seconds)
    end do
    print *, a(5, 5)
end program
