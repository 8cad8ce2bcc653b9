// Known answer: in each of ROUNDS rounds, 8 goroutines call handle and then outside. handle calls
// getppid twice; between the two it moves its stack and yields. In every fifth round it then panics.
// Usage: goroutines ROUNDS
package main

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"syscall"
)

const goroutineCount = 8

//go:noinline
func growStack(depth int) int {
	var buffer [100]int
	buffer[depth%100] = 1
	if depth == 0 {
		return 0
	}
	return growStack(depth-1) + buffer[depth%100]
}

//go:noinline
func handle(round int) int {
	syscall.Getppid()
	growStack(20)
	runtime.Gosched()
	syscall.Getppid()
	if round%5 == 4 {
		panic("not found")
	}
	return round % 5
}

//go:noinline
func outside() {
	syscall.Getppid()
}

//go:noinline
func callAndRecover(round int) (result int) {
	defer func() {
		if recover() != nil {
			result = 100
		}
	}()
	return handle(round)
}

// A new goroutine has a small stack, so that each round moves one.
func runRound(round int, results chan<- int) {
	result := callAndRecover(round)
	outside()
	results <- result
}

func main() {
	rounds, _ := strconv.Atoi(os.Args[1])
	results := make(chan int)
	sum := 0
	for round := 0; round < rounds; round++ {
		for i := 0; i < goroutineCount; i++ {
			go runRound(round, results)
		}
		for i := 0; i < goroutineCount; i++ {
			sum += <-results
		}
		if round%10 == 0 {
			runtime.GC()
		}
	}
	fmt.Println(sum)
}
