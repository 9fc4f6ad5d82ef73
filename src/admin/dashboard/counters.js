// The counters of a limit, in one shape whether it counts each key or everyone together.

function refusalsOf(limit) {
  return limit.dry_run ? limit.would_refuse : limit.refused;
}

// `keys` finds a counter in the API, and `label` is what people know it by.
function counterOf(limit, keys, usage) {
  const id = JSON.stringify([limit.name, keys.length ? usage.key : null]);
  return { id, limit, keys, usage, label: keys.length ? usage.name : "Everyone" };
}

// The counters that the API has listed for a limit, each once.
function countersOf(limit) {
  if (limit.usage) return [counterOf(limit, [], { ...limit.usage, refused: refusalsOf(limit) })];
  const listed = new Map([...limit.most_refused, ...limit.busiest].map((one) => [one.key, one]));
  return [...listed].map(([key, usage]) => counterOf(limit, [key], usage));
}
