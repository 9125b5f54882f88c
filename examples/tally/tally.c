// Tally counts the lines, words and bytes of files, or of its standard input.
// It is plain C, built as a WASI command:
//
//   clang --target=wasm32-wasi -O2 -o tally.wasm examples/tally/tally.c
//   bobbin exec --file README.md -- tally.wasm README.md

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

static bool tally(FILE *file, const char *name) {
  unsigned long long lines = 0, words = 0, bytes = 0;
  bool in_word = false;
  for (int c = getc(file); c != EOF; c = getc(file)) {
    bytes++;
    lines += c == '\n';
    words += !in_word && !isspace(c);
    in_word = !isspace(c);
  }
  if (ferror(file)) {
    perror(name);
    return false;
  }
  return printf("%llu %llu %llu %s\n", lines, words, bytes, name) > 0;
}

int main(int argc, char **argv) {
  bool ok = argc > 1 || tally(stdin, "-");
  for (int i = 1; i < argc; i++) {
    FILE *file = fopen(argv[i], "rb");
    if (file == NULL) {
      perror(argv[i]);
      ok = false;
      continue;
    }
    ok = tally(file, argv[i]) && ok;
    fclose(file);
  }
  return ok ? EXIT_SUCCESS : EXIT_FAILURE;
}
