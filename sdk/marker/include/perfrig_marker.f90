! Marks regions of a Fortran program for perfrig's `run` and `counters -m`. Otherwise they do nothing.
! Compile this file with the program; with a glibc before 2.34, add -ldl.
module perfrig_marker
    use, intrinsic :: iso_c_binding
    implicit none
    private
    public :: perfrig_region_register, perfrig_region_start, perfrig_region_stop
    public :: perfrig_region_reset, perfrig_region_get, perfrig_next_group

    interface
        type(c_funptr) function dlsym(library, symbol) bind(c)
            import
            type(c_ptr), value :: library
            character(kind=c_char) :: symbol(*)
        end function
    end interface

    abstract interface
        integer(c_int) function named(name) bind(c)
            import
            character(kind=c_char) :: name(*)
        end function
        subroutine getter(name, length, events, seconds, calls) bind(c)
            import
            character(kind=c_char) :: name(*)
            integer(c_int) :: length, calls
            real(c_double) :: events(*), seconds
        end subroutine
        subroutine plain() bind(c)
        end subroutine
    end interface

    character(*), parameter :: symbols(6) = [character(14) :: &
        'RegisterRegion', 'StartRegion', 'StopRegion', 'ResetRegion', 'GetRegion', 'NextGroup']
    type(c_funptr), volatile :: addresses(6) = c_null_funptr
    logical, volatile :: known = .false.

contains

    ! All are looked up at once, so that no search falls into a region.
    logical function is_there(which)
        integer, intent(in) :: which
        integer :: at
        if (.not. known) then
            do at = 1, size(symbols)
                addresses(at) = dlsym(c_null_ptr, 'likwid_marker' // trim(symbols(at)) // c_null_char)
            end do
            known = .true.
        end if
        is_there = c_associated(addresses(which))
    end function

    subroutine call_named(which, name)
        integer, intent(in) :: which
        character(*), intent(in) :: name
        procedure(named), pointer :: routine
        character(len(name) + 1) :: terminated
        integer(c_int) :: status
        if (.not. is_there(which)) return
        terminated = name
        terminated(len_trim(name) + 1:) = c_null_char
        call c_f_procpointer(addresses(which), routine)
        status = routine(terminated)
    end subroutine

    subroutine perfrig_region_register(name)
        character(*), intent(in) :: name
        call call_named(1, name)
    end subroutine

    subroutine perfrig_region_start(name)
        character(*), intent(in) :: name
        call call_named(2, name)
    end subroutine

    subroutine perfrig_region_stop(name)
        character(*), intent(in) :: name
        call call_named(3, name)
    end subroutine

    subroutine perfrig_region_reset(name)
        character(*), intent(in) :: name
        call call_named(4, name)
    end subroutine

    ! The calling thread's results so far. length is the room in events, then how many were written.
    subroutine perfrig_region_get(name, length, events, seconds, calls)
        character(*), intent(in) :: name
        integer(c_int), intent(inout) :: length
        real(c_double), intent(out) :: events(*), seconds
        integer(c_int), intent(out) :: calls
        procedure(getter), pointer :: routine
        if (is_there(5)) then
            call c_f_procpointer(addresses(5), routine)
            call routine(trim(name) // c_null_char, length, events, seconds, calls)
        else
            length = 0
            seconds = 0
            calls = 0
        end if
    end subroutine

    ! Regions that start from now on count the next -g group.
    subroutine perfrig_next_group()
        procedure(plain), pointer :: routine
        if (.not. is_there(6)) return
        call c_f_procpointer(addresses(6), routine)
        call routine()
    end subroutine
end module
