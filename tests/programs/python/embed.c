/* Runs a script that calls back into this program. */
#include <Python.h>

static __attribute__((noinline)) double grind(long count)
{
    volatile double sum = 0;
    for (long index = 0; index < count; index++)
        sum += index;
    return sum;
}

static PyObject *host_work(PyObject *module, PyObject *count) { return PyFloat_FromDouble(grind(PyLong_AsLong(count))); }

static PyMethodDef functions[] = {{"work", host_work, METH_O}, {0}};
static PyModuleDef host = {PyModuleDef_HEAD_INIT, "host", NULL, -1, functions};

static PyObject *make_host(void) { return PyModule_Create(&host); }

__attribute__((noinline)) int run_script(const char *path)
{
    PyImport_AppendInittab("host", make_host);
    Py_Initialize();
    int failed = PyRun_SimpleFile(fopen(path, "r"), path);
    return Py_FinalizeEx() || failed;
}

int main(int count, char **words) { return run_script(words[1]) ? 3 : 0; }
