! Repeats a stencil for a second of CPU time, and prints the seconds of one pass.
subroutine diffuse(n, new, old)
    integer :: n, i, j
    real(8) :: new(n, n), old(n, n)
    do j = 2, n - 1
        do i = 2, n - 1 ! at: diffuse
            new(i, j) = 0.6d0 * old(i, j) + 0.1d0 * (old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1))
        end do
    end do
end subroutine

program heat
    real(8), allocatable :: a(:, :), b(:, :)
    real(8) :: seconds = 0, passes = 0
    integer :: n
    n = 130 + command_argument_count()
    allocate(a(n, n), b(n, n), source=1d0)
    do while (seconds < 1)
        do i = 1, 20
            call diffuse(n, a, b)
            call diffuse(n, b, a)
        end do
        passes = passes + 40
        call cpu_time(seconds)
    end do
    if (a(5, 5) > 0) print '(es12.5)', seconds / passes
end program
