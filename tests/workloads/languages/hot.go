// Spends its time in step, which is inlined in hot, on a goroutine.
package main

import "time"

var sink uint32

func step(value uint32) uint32 {
	for i := 0; i < 1000000; i++ {
		value = value*value + 1013904223
	}
	return value
}

//go:noinline
func hot() {
	sink = step(sink)
}

//go:noinline
func middle(done chan bool) {
	for start := time.Now(); time.Since(start) < 400*time.Millisecond; {
		hot()
	}
	done <- true
}

func main() {
	done := make(chan bool)
	go middle(done)
	<-done
}
