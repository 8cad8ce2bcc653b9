// Spends its time in hot, called by middle and outer.
function hot(value) {
  for (let i = 0; i < 1000000; i++) value = (Math.imul(value, value) + 12345) | 0;
  return value;
}

function middle(value) {
  return hot(value) + 1;
}

function outer() {
  let value = 1;
  for (const end = Date.now() + 700; Date.now() < end; ) value = middle(value);
  return value;
}

outer();
