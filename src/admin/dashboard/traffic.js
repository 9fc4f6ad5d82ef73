// Turns the gateway's running totals into the traffic of the last minute.

const HISTORY_SECONDS = 60;
// The figures beside a chart are averages over this long, so that they can be read.
const AVERAGE_SECONDS = 5;
// Over a shorter time than this, one request would be drawn as a spike.
const MIN_SAMPLE_SECONDS = 0.5;
const OUTCOMES = ["allowed", "refused", "other"];
const NO_TRAFFIC = Object.freeze({ allowed: 0, refused: 0, other: 0 });

function addCounts(a, b, factor = 1) {
  return {
    allowed: a.allowed + factor * b.allowed,
    refused: a.refused + factor * b.refused,
    other: a.other + factor * b.other,
  };
}

function sumOf(counts) {
  return counts.allowed + counts.refused + counts.other;
}

class Traffic {
  // Each is {start, end, all, byName}: what came between two readings. Idle names are left out.
  #samples = [];
  #recent = new Map();
  #last = null;

  // `totals` maps each name to its counts, as they stood at `time` on the gateway's clock.
  record(time, totals) {
    if (this.#last && time < this.#last.time) {
      // The clock was set back.
      this.#dropBefore(Infinity);
    } else if (this.#last) {
      if (time - this.#last.time < MIN_SAMPLE_SECONDS) return;
      if (time - this.#last.time < HISTORY_SECONDS) this.#addSample(time, totals);
      this.#dropBefore(time - HISTORY_SECONDS);
    }
    this.#last = { time, totals };
  }

  // Leaves a gap up to the next reading, which cannot be compared with the last.
  interrupt() {
    this.#last = null;
  }

  // The counts of the last minute.
  recent(name) {
    return this.#recent.get(name) ?? NO_TRAFFIC;
  }

  // Rates over time for a name, or for all. `start` and `end` are in seconds before the present.
  series(name) {
    const now = this.#last?.time ?? this.#samples.at(-1)?.end;
    return this.#samples.map(({ start, end, all, byName }) => {
      const counts = name === undefined ? all : (byName.get(name) ?? NO_TRAFFIC);
      const rates = addCounts(NO_TRAFFIC, counts, 1 / (end - start));
      return { start: now - start, end: now - end, rates };
    });
  }

  #addSample(time, totals) {
    const sample = { start: this.#last.time, end: time, all: NO_TRAFFIC, byName: new Map() };
    for (const [name, total] of totals) {
      const counts = addCounts(total, this.#last.totals.get(name) ?? total, -1);
      if (sumOf(counts) === 0 || OUTCOMES.some((outcome) => counts[outcome] < 0)) continue;
      sample.byName.set(name, counts);
      sample.all = addCounts(sample.all, counts);
      this.#recent.set(name, addCounts(this.recent(name), counts));
    }
    this.#samples.push(sample);
  }

  #dropBefore(time) {
    while (this.#samples[0]?.end < time) {
      for (const [name, counts] of this.#samples.shift().byName) {
        const rest = addCounts(this.recent(name), counts, -1);
        if (sumOf(rest) > 0) this.#recent.set(name, rest);
        else this.#recent.delete(name);
      }
    }
  }
}

// The average rates at the end of a series, or null before there are two readings to compare.
function currentRates(series) {
  let counts = NO_TRAFFIC;
  let seconds = 0;
  for (const { start, end, rates } of series.filter((point) => point.end < AVERAGE_SECONDS)) {
    counts = addCounts(counts, rates, start - end);
    seconds += start - end;
  }
  return seconds > 0 ? addCounts(NO_TRAFFIC, counts, 1 / seconds) : null;
}
