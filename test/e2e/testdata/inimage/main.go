// Command inimage is the only program of the tests' images. It says how it was started, and what each argument names.
package main

import (
	"fmt"
	"os"
)

func main() {
	dir, _ := os.Getwd()
	fmt.Println("in", dir, "with", os.Getenv("GREETING"))
	for _, name := range os.Args[1:] {
		text, err := os.ReadFile(name)
		if err != nil {
			fmt.Println(name, "is missing")
			continue
		}
		fmt.Println(name, "holds", string(text), "and can be changed:", os.Chmod(name, 0o777) == nil)
	}
}
