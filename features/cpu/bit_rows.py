"""Keeps terms as rows of bits, and combines them into conditions. A row has each market's words in turn."""

import numpy as np

from features.arrays import Ints
from features.cpu.conditions import Bits
from features.jit import count_bits, kernel, words_at


@kernel
def keep_bits(bits: Bits, rows: Ints) -> None:
    """Copies those of each candidate's first query to its row."""
    markets, words = len(bits) // len(rows), bits.shape[2]
    for each in range(len(bits)):
        row = words_at(rows[each // markets] + 8 * words * (each % markets))
        for word in range(words):
            row[word] = bits[each, 0, word]


@kernel
def combine_bits(rows: Ints, ends_clause: Ints, bounds: Ints, clause: Bits, bits: Bits, sizes: Ints) -> None:
    """Fills `bits` from `Clauses`, and multiplies `sizes` by how many are set. `clause` is zeros to work in."""
    entries, queries, words = bits.shape
    markets = entries * queries // (len(bounds) - 1)
    for each in range(entries):
        for query in range(queries):
            at, strip = each // markets * queries + query, bits[each, query]
            start = ~np.uint64(0) if bounds[at] < bounds[at + 1] else np.uint64(0)
            for word in range(words):
                strip[word] = start
            for term in range(bounds[at], bounds[at + 1]):
                row = words_at(rows[term] + 8 * words * (each % markets))
                if ends_clause[term]:
                    for word in range(words):
                        strip[word] &= clause[word] | row[word]
                        clause[word] = 0
                else:
                    for word in range(words):
                        clause[word] |= row[word]
            count = 0
            for word in range(words if sizes[each, query] else 0):
                count += count_bits(strip[word])
            sizes[each, query] *= count
