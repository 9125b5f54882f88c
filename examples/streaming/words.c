// Words is a streaming mapper. It prints each word of its input with a count of
// 1, and tells the job how many blank lines it met.
//
//     clang --target=wasm32-wasi -O2 -o words.wasm words.c
//     bobbin stream --mapper words.wasm --reducer 'cut -f1 | uniq -c' --input books --output counts

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>

int main(void) {
    bool in_word = false, blank = true;
    long long blank_lines = 0;

    // Every line of input ends with a line break, so the last word ends too.
    for (int c; (c = getchar()) != EOF;) {
        if (!isspace(c)) {
            putchar(c);
            in_word = true;
            blank = false;
            continue;
        }
        if (in_word) {
            fputs("\t1\n", stdout);
            in_word = false;
        }
        if (c == '\n') {
            blank_lines += blank;
            blank = true;
        }
    }
    fprintf(stderr, "reporter:counter:words,blank lines,%lld\n", blank_lines);
    return ferror(stdin) || fflush(stdout) != 0;
}
