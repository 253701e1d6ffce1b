! Flushes a unit after each of so many records, and reads some again.
program units
  character(16) :: word
  integer :: records, step, value
  call get_command_argument(1, word)
  read (word, *) records
  open (10, file='history.bin', form='unformatted')
  do step = 1, records
    write (10) step
    flush (10) ! at: units
  end do
  rewind (10)
  do step = 1, 1000
    read (10) value
  end do
  close (10)
end program
