! Rank 1 works, and the other waits for it.
module grid
contains
  subroutine relax(seconds)
    real :: seconds, start, now
    integer, volatile :: sink
    integer :: turn
    call cpu_time(start)
    now = start
    do while (now < start + seconds)
      do turn = 1, 500000
        sink = turn
      end do
      call cpu_time(now)
    end do
  end subroutine
end module

program hot
  use grid
  use mpi_f08
  integer :: rank
  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  if (rank == 1) call relax(0.3)
  call MPI_Barrier(MPI_COMM_WORLD)
  call MPI_Finalize()
end program
