#include "scorep/SCOREP_User.inc"
program mixed
  implicit none
  interface
    subroutine scoped() bind(c)
    end subroutine
  end interface
  SCOREP_USER_REGION_DEFINE(loop)
  character(len=20) :: padded = "by name"
  logical :: is_on
  integer :: i
  do i = 1, 3
    SCOREP_USER_REGION_BEGIN(loop, "in Fortran", SCOREP_USER_REGION_TYPE_PHASE)
    call scoped()
    SCOREP_USER_REGION_END(loop)
  end do
  SCOREP_USER_REGION_BY_NAME_BEGIN(padded, SCOREP_USER_REGION_TYPE_COMMON)
  SCOREP_RECORDING_OFF()
  call scoped()
  SCOREP_RECORDING_ON()
  SCOREP_USER_REGION_BY_NAME_END("by name")
  SCOREP_RECORDING_IS_ON(is_on)
  print '(l1)', is_on
end program
