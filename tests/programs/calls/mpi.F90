! Two ranks move known numbers of bytes, through the binding that -DBINDING chooses.
module exchange
#if BINDING == 2
  use mpi_f08
#elif BINDING == 1
  use mpi
#endif
  implicit none
#if BINDING == 0
  include 'mpif.h'
#endif
contains
  subroutine swap(rank)
    integer :: rank, error
    double precision :: out(100), in(100)
#if BINDING == 2
    type(MPI_Request) :: request
    type(MPI_File) :: file
#else
    integer :: request, file
#endif
    out = rank
    call MPI_Irecv(in, 100, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, request, error)
    call MPI_Send(out, 10, MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, error)
    call MPI_Wait(request, MPI_STATUS_IGNORE, error)
    call MPI_Allreduce(out, in, 3, MPI_DOUBLE_PRECISION, MPI_SUM, MPI_COMM_WORLD, error)
    call MPI_File_open(MPI_COMM_WORLD, 'data', MPI_MODE_CREATE + MPI_MODE_WRONLY, MPI_INFO_NULL, &
                       file, error)
    call MPI_File_write(file, out, 5, MPI_DOUBLE_PRECISION, MPI_STATUS_IGNORE, error)
    call MPI_File_close(file, error)
  end subroutine
end module

program pair
  use exchange
  integer :: rank, error
  call MPI_Init(error)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call swap(rank)
  call MPI_Finalize(error)
end program
