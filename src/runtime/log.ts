type Line = (fields: object, message: string) => void;

/** The part of a pino logger that the broker uses. */
export interface Log {
  debug: Line;
  info: Line;
  warn: Line;
  error: Line;
}
