// `heavy` does three times the work of `light`.
function heavy(count) {
  let sum = 0;
  for (let i = 0; i < 3 * count; i++) sum += Math.sqrt(i);
  return sum;
}

function light(count) {
  let sum = 0;
  for (let i = 0; i < count; i++) sum += Math.sqrt(i);
  return sum;
}

function main() {
  let sum = 0;
  while (process.cpuUsage().user < 1.5e6) sum += heavy(1e6) + light(1e6);
  return sum;
}

console.log(process.pid, main());
