// Has Go's runtime write a CPU profile and a heap profile of itself.
// Usage: go_profile CPU_FILE HEAP_FILE
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"time"
)

var kept [][]byte
var state uint64

func step() {
	state = state*6364136223846793005 + 1
}

//go:noinline
func work() {
	for i := 0; i < 1000000; i++ {
		step()
	}
	kept = append(kept, make([]byte, 1<<16))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func create(path string) *os.File {
	file, err := os.Create(path)
	check(err)
	return file
}

func main() {
	check(pprof.StartCPUProfile(create(os.Args[1])))
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		work()
	}
	pprof.StopCPUProfile()
	runtime.GC()
	check(pprof.WriteHeapProfile(create(os.Args[2])))
}
