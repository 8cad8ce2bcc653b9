// One indirect call instruction calls handle and outside in turn, ROUNDS times each. Both call
// getppid, and handle then panics. Usage: dispatcher ROUNDS
package main

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
)

//go:noinline
func handle() {
	syscall.Getppid()
	if len(os.Args) > 1 {
		panic("not found")
	}
}

//go:noinline
func outside() {
	syscall.Getppid()
}

//go:noinline
func dispatch(handler func()) {
	defer func() { _ = recover() }()
	handler()
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	for round := 0; round < rounds; round++ {
		dispatch(handle)
		dispatch(outside)
	}
	fmt.Println(2*rounds, "calls")
}
