/* Prints where an installed CPython keeps what perfrig reads, by that Python's own headers. From
 * 3.13 on it prints where the interpreter publishes those offsets. */
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <stdio.h>

#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_MINOR_VERSION == 11 || PY_MINOR_VERSION == 12
#include <internal/pycore_frame.h>
#endif

#define SHOW(name, value) printf("%s %zu\n", #name, (size_t)(value))
#define AT(name, type, field) SHOW(name, offsetof(type, field))
#define WORD(name, field) SHOW(name, offsetof(_Py_DebugOffsets, field) / 8)

int main(void)
{
#if PY_MINOR_VERSION >= 13
    WORD(interpreters, runtime_state.interpreters_head);
    WORD(next_interpreter, interpreter_state.next);
    WORD(threads, interpreter_state.threads_head);
    WORD(next_thread, thread_state.next);
    WORD(interpreter, thread_state.interp);
    WORD(frame, thread_state.current_frame);
    WORD(pthread, thread_state.thread_id);
    WORD(caller, interpreter_frame.previous);
    WORD(code, interpreter_frame.executable);
    WORD(instruction, interpreter_frame.instr_ptr);
    WORD(owner, interpreter_frame.owner);
    WORD(file, code_object.filename);
    WORD(name, code_object.qualname);
    WORD(lines, code_object.linetable);
    WORD(first_line, code_object.firstlineno);
    WORD(bytecode, code_object.co_code_adaptive);
    WORD(kind, pyobject.ob_type);
    WORD(bytes, bytes_object.ob_sval);
    WORD(text_state, unicode_object.state);
    WORD(text, unicode_object.asciiobject_size);
#if PY_MINOR_VERSION >= 14
    WORD(copy, interpreter_frame.tlbc_index);
    WORD(copies, code_object.co_tlbc);
#endif
#else
    AT(interpreters, _PyRuntimeState, interpreters.head);
    AT(next_interpreter, PyInterpreterState, next);
    AT(next_thread, PyThreadState, next);
    AT(interpreter, PyThreadState, interp);
    AT(pthread, PyThreadState, thread_id);
    AT(file, PyCodeObject, co_filename);
    AT(first_line, PyCodeObject, co_firstlineno);
    AT(kind, PyObject, ob_type);
    AT(bytes, PyBytesObject, ob_sval);
    AT(text_state, PyASCIIObject, state);
    SHOW(text, sizeof(PyASCIIObject));
#if PY_MINOR_VERSION >= 11
    AT(threads, PyInterpreterState, threads.head);
    AT(frame, PyThreadState, cframe);
    AT(caller, _PyInterpreterFrame, previous);
    AT(code, _PyInterpreterFrame, f_code);
    AT(instruction, _PyInterpreterFrame, prev_instr);
    AT(name, PyCodeObject, co_qualname);
    AT(lines, PyCodeObject, co_linetable);
    AT(bytecode, PyCodeObject, co_code_adaptive);
#if PY_MINOR_VERSION == 11
    AT(owner, _PyInterpreterFrame, is_entry);
#else
    AT(owner, _PyInterpreterFrame, owner);
#endif
#else
    AT(threads, PyInterpreterState, tstate_head);
    AT(frame, PyThreadState, frame);
    AT(caller, PyFrameObject, f_back);
    AT(code, PyFrameObject, f_code);
    AT(instruction, PyFrameObject, f_lasti);
    AT(name, PyCodeObject, co_name);
#if PY_MINOR_VERSION == 10
    AT(lines, PyCodeObject, co_linetable);
#else
    AT(lines, PyCodeObject, co_lnotab);
#endif
#endif
#endif
    return 0;
}
