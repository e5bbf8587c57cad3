/** The sizes at which a data folder changes what it does. The simulation scales them down, so that short runs pass them. */
export const SIZES = {
  /** A value goes to a value file only if it, the write's values under its prefix, and the file reach these sizes. */
  leastValueBytes: 256,
  leastPrefixBytes: 32 << 10,
  leastValueFileBytes: 1 << 20,
  /** LevelDB copies a write three times in memory, so from this size on even short queues go to the value file. */
  largeWriteBytes: 24 << 20,
  /** Value files that are mostly dead are emptied once that would free this much. */
  leastSparseBytes: 8 << 20,
  /** A journal file is read in pieces of this size. */
  readBytes: 4 << 20,
  /** Recovery saves what it has replayed of the log each time that comes to this much. */
  recoveryStepBytes: 32 << 20,
  /** The reserve of an empty store, and the unit in which it grows. */
  reserveUnitBytes: 256 << 10,
};

export type Sizes = typeof SIZES;
