# x86.rs fills in the names in braces. The hooks keep five registers in the red zone, and use
# rcx for the thread and rsi for its current node.

.pushsection .tbss.perfrig_thread, "awT", @nobits
.p2align 3
.globl perfrig_thread
.hidden perfrig_thread
perfrig_thread: .zero 8
.popsection

.macro FUNCTION name
.p2align 6
.globl \name
.hidden \name
.type \name, @function
\name:
.cfi_startproc
.endm

.macro END name
.cfi_endproc
.size \name, . - \name
.endm

.macro RESTORE
    mov rax, [rsp - 8]
    mov rcx, [rsp - 16]
    mov rdx, [rsp - 24]
    mov rsi, [rsp - 32]
    mov rdi, [rsp - 40]
.endm

# Goes to 8 if the thread is not ready, and to 7 if it had been marked as busy by then.
.macro BEGIN
    endbr64
    mov [rsp - 8], rax
    mov [rsp - 16], rcx
    mov [rsp - 24], rdx
    mov [rsp - 32], rsi
    mov [rsp - 40], rdi
    mov rcx, [rip + perfrig_thread@gottpoff]
    mov rcx, fs:[rcx]
    test rcx, rcx
    jz 8f
    cmp qword ptr [rcx + {busy}], 0
    jne 8f
    mov [rcx + {busy}], rsp
    mov rsi, [rcx + {current}]
    test rsi, rsi
    jz 7f
    cmp byte ptr [rip + {is_simple}], 0
    je 7f
.endm

.macro RETURN
    mov qword ptr [rcx + {busy}], 0
    RESTORE
    ret
.endm

.macro IN_RUST function
7:  mov qword ptr [rcx + {busy}], 0
8:  lea rax, [rip + \function]
    jmp perfrig_in_rust
.endm

# Closes node rsi, and leaves its parent there.
.macro CLOSE
    mov rax, [rcx + {trace_next}]
    cmp rax, [rcx + {trace_last}]
    ja 7f
    mov rdi, rsi
    mov rsi, [rdi + {parent}]
    mov [rcx + {current}], rsi
    rdtsc
    shl rdx, 32
    or rax, rdx
    mov rdx, [rcx + {trace_next}]
    test rdx, rdx
    jnz 21f
20: xor edx, edx
    sub rax, [rdi + {start}]
    # Another core's clock may be a little behind.
    cmovb rax, rdx
    mov [rdi + {start}], rdx
    add [rdi + {total}], rax
    add [rsi + {inner}], rax
    cmp rax, [rdi + {min}]
    jb 22f
23: cmp rax, [rdi + {max}]
    ja 24f
25:
.endm

# The rare branches of CLOSE.
.macro CLOSE_REST
21: mov [rdx + {event_end}], rax
    mov rax, [rdi + {start}]
    mov [rdx + {event_start}], rax
    mov eax, [rdi + {id}]
    mov [rdx + {event_node}], rax
    add qword ptr [rcx + {trace_next}], {EVENT}
    mov rax, [rdx + {event_end}]
    jmp 20b
22: mov [rdi + {min}], rax
    jmp 23b
24: mov [rdi + {max}], rax
    jmp 25b
.endm

.text

FUNCTION perfrig_fentry
    BEGIN
    cmp rsp, [rsi + {stack}]
    jae 7f
    mov rdx, [rsp]
    lea rax, [rdx + rsi]
    imul rax, rax, {MULTIPLIER}
    shr rax, {SHIFT}
    and rax, [rcx + {mask}]
    mov rdi, [rcx + {buckets}]
    mov rdi, [rdi + 8 * rax]
2:  test rdi, rdi
    jz 5f
    cmp rdx, [rdi + {key}]
    jne 3f
    cmp rsi, [rdi + {parent}]
    jne 3f
    cmp byte ptr [rdi + {dropped}], 0
    jne 4f
    mov rax, [rdi + {visits}]
    test eax, {WINDOW} - 1
    jz 7f
    inc rax
    mov [rdi + {visits}], rax
    movzx eax, byte ptr [rdi + {pushed}]
    add rax, rsp
    mov [rdi + {stack}], rax
    # Next to the clock's reading, so that a signal handler's time is where the handler is shown.
    mov [rcx + {current}], rdi
    rdtsc
    shl rdx, 32
    or rax, rdx
    mov [rdi + {start}], rax
6:  RETURN
3:  mov rdi, [rdi + {next}]
    jmp 2b
4:  cmp byte ptr [rip + {cannot_erase}], 0
    jne 6b
    jmp 7f
5:  cmp byte ptr [rsi + {kind}], {TOO_DEEP}
    jb 7f
    inc qword ptr [rsi + {visits}]
    jmp 6b
    IN_RUST {enter}
END perfrig_fentry

FUNCTION perfrig_freturn
    BEGIN
    cmp rsp, [rsi + {stack}]
    jne 2f
    mov rax, [rsp]
    cmp byte ptr [rax], {RET}
    jne 3f
    CLOSE
6:  RETURN
    CLOSE_REST
    # It was never entered: it is dropped, or inside a collapsed path.
2:  ja 7f
    cmp byte ptr [rsi + {kind}], {TOO_DEEP}
    jae 6b
    cmp byte ptr [rip + {cannot_erase}], 0
    jne 6b
    jmp 7f
    # A tail call follows; see tail_calls.rs.
3:  mov rdx, [rsp + 8]
    lea rdi, [rip + perfrig_stubs]
    mov rax, rdx
    sub rax, rdi
    cmp rax, 16 * {STUBS}
    jb 5f
    imul rax, rdx, {MULTIPLIER}
    shr rax, {SHIFT}
    lea rdi, [rip + {returns}]
4:  inc eax
    and eax, {STUBS} - 1
    cmp qword ptr [rdi + 8 * rax], 0
    je 7f
    cmp rdx, [rdi + 8 * rax]
    jne 4b
    shl eax, 4
    lea rdi, [rip + perfrig_stubs]
    add rax, rdi
    mov [rsp + 8], rax
5:  inc qword ptr [rsi + {stack}]
    jmp 6b
    IN_RUST {leave}
END perfrig_freturn

FUNCTION perfrig_after_tail_calls
    BEGIN
2:  lea rax, [rsp - 7]
    cmp rax, [rsi + {stack}]
    ja 7f
    jb 6f
    CLOSE
    jmp 2b
6:  RETURN
    CLOSE_REST
    IN_RUST {leave_after_tail_calls}
END perfrig_after_tail_calls

# Calls rax with the hook's stack pointer. The five registers are in the red zone already.
FUNCTION perfrig_in_rust
    mov rdi, rsp
    mov rsi, rax
    sub rsp, 40
    .cfi_adjust_cfa_offset 40
    push rbp
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset rbp, 0
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push r8
    push r9
    push r10
    push r11
    mov rcx, [rip + {saved_bytes}]
    test rcx, rcx
    jz 2f
    sub rsp, rcx
    and rsp, -64
    xor edx, edx
    .irp offset, 512, 520, 528, 536, 544, 552, 560, 568
    mov [rsp + \offset], rdx
    .endr
    mov eax, {SAVED_PARTS}
    xsave [rsp]
    call rsi
    xor edx, edx
    mov eax, {SAVED_PARTS}
    xrstor [rsp]
    jmp 3f
2:  sub rsp, 512
    and rsp, -16
    fxsave [rsp]
    call rsi
    fxrstor [rsp]
3:  lea rsp, [rbp - 32]
    pop r11
    pop r10
    pop r9
    pop r8
    pop rbp
    .cfi_def_cfa rsp, 48
    .cfi_restore rbp
    add rsp, 40
    .cfi_adjust_cfa_offset -40
    RESTORE
    ret
END perfrig_in_rust

FUNCTION perfrig_probe
    call perfrig_fentry
    call perfrig_freturn
    ret
END perfrig_probe

# An unwinder that meets a stub must get to the address that the stub jumps to. The expression takes
# it from the jump's operand. A frame of no size needs the mark of a signal frame, or libgcc would
# take it for its caller; that mark in turn needs an address inside the call.
FUNCTION perfrig_stub_pool
    .cfi_signal_frame
    .cfi_def_cfa rsp, 0
    # rip = *(stub + 11 + *(int32_t *)(stub + 7)) - 1, where stub = rip & -16
    .cfi_escape 0x16, 0x10, 17, 0x80, 0x00, 0x09, 0xf0, 0x1a, 0x12, 0x23, 0x07, 0x94, 0x04, 0x22, 0x23, 0x0b, 0x06, 0x31, 0x1c, 0x96
    .fill 16, 1, 0xcc
.globl perfrig_stubs
.hidden perfrig_stubs
perfrig_stubs:
    .set perfrig_offset, 0
    .rept {STUBS}
    call perfrig_after_tail_calls
    jmp [rip + {returns} + perfrig_offset]
    .fill 5, 1, 0xcc
    .set perfrig_offset, perfrig_offset + 8
    .endr
END perfrig_stub_pool
