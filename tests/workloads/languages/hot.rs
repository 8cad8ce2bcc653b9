// Spends its time in hot, called by Mixer<u32>::middle.
use std::time::{Duration, Instant};

struct Mixer<T>(T);

fn black_box<T: Copy>(value: T) -> T {
    unsafe { std::ptr::read_volatile(&value) }
}

#[inline(never)]
fn hot(mut value: u32) -> u32 {
    for _ in 0..1_000_000 {
        value = value.wrapping_mul(value).wrapping_add(1013904223);
    }
    value
}

impl<T: Into<u32> + Copy> Mixer<T> {
    #[inline(never)]
    fn middle(&self) {
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(400) {
            black_box(hot(black_box(self.0.into())));
        }
    }
}

fn main() {
    Mixer(1u32).middle();
    black_box(0);
}
