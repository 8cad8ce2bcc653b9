// Spends half of its time in C called from Go, and half in Go called from that C.
package main

/*
extern void callback(void);

static volatile unsigned sink;

__attribute__((noinline)) static void c_hot(void)
{
	for (int i = 0; i < 1000000; i++)
		sink = sink * 3 + 1;
}

__attribute__((noinline)) static void c_middle(void)
{
	c_hot();
	callback();
	sink++;
}
*/
import "C"

import "time"

var sink uint32

//export callback
func callback() {
	hot()
}

//go:noinline
func hot() {
	for i := 0; i < 1000000; i++ {
		sink = sink*sink + 1
	}
}

//go:noinline
func middle() {
	for start := time.Now(); time.Since(start) < 600*time.Millisecond; {
		C.c_middle()
	}
}

func main() {
	middle()
}
