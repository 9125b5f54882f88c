// Empty does nothing. Its module holds only the runtime.
package main

func main() {}
