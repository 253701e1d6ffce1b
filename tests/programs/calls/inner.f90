! A procedure inside another, which uses its host's variable, and a host that then waits.
subroutine host(calls)
  integer :: calls, count, i
  count = 0
  do i = 1, calls
    call inner()
  end do
  call sleep(1)
  print '(I0)', count
contains
  subroutine inner()
    count = count + 1
  end subroutine
end subroutine

program outer
  call host(3)
end program
