// Javascript runs the script that its argument names, with QuickJS. The script can import
// "qjs:std", for its input and for files. docs/languages.md says how to build this.

#include <stdio.h>

#include "quickjs-libc.h"

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: javascript.wasm SCRIPT [ARG...]\n", stderr);
        return 2;
    }
    JSRuntime *runtime = JS_NewRuntime();
    js_std_init_handlers(runtime);
    JSContext *context = JS_NewContext(runtime);
    js_init_module_std(context, "qjs:std");
    js_std_add_helpers(context, argc - 1, argv + 1);

    size_t size;
    const char *script = (const char *)js_load_file(context, &size, argv[1]);
    if (script == NULL) {
        perror(argv[1]);
        return 2;
    }
    if (JS_IsException(js_std_await(context, JS_Eval(context, script, size, argv[1], JS_EVAL_TYPE_MODULE)))) {
        js_std_dump_error(context);
        return 1;
    }
    return fflush(stdout) != 0;
}
