import type { Alarm, Clock } from '../runtime/clock.ts';
import { QUESTIONS, TO_EDGE, TO_LEADER } from './record-kinds.ts';
import type { StreamRecord } from './records.ts';
import type { Stream } from './stream.ts';

type QuestionKind = (typeof QUESTIONS)[number];

/** What an edge does for each kind of question. Both the question and the answer are JSON. */
export type Answerers = Record<QuestionKind, (question: unknown) => unknown>;

/** Asks for the first of the subscriptions that an edge serves on one name or pattern. */
export interface SubscribersQuestion {
  name: string;
  most: number;
}

interface OpenQuestion {
  readonly alarm: Alarm;
  resolve(answer: unknown): void;
  reject(reason: Error): void;
}

/** The questions that the leader has put to one edge. Each follows the records that were written before it. */
export class Questions {
  private readonly open = new Map<number, OpenQuestion>();
  private lastNumber = 0;

  constructor(
    private readonly stream: Stream,
    private readonly clock: Clock,
  ) {
    void stream.ended.then((reason) => {
      for (const number of this.open.keys()) this.take(number)?.reject(reason);
    });
  }

  async ask(kind: QuestionKind, question: unknown, withinMs: number): Promise<unknown> {
    if (this.stream.hasEnded) throw await this.stream.ended;
    const number = ++this.lastNumber;
    const json = JSON.stringify(question ?? null);
    this.stream.write(TO_EDGE.question).number(number).byte(QUESTIONS.indexOf(kind)).text(json);
    return new Promise((resolve, reject) => {
      const giveUp = (): void => this.take(number)?.reject(new Error(`An edge did not answer within ${withinMs} ms.`));
      this.open.set(number, { alarm: this.clock.after(withinMs, giveUp), resolve, reject });
    });
  }

  receiveAnswer(record: StreamRecord): void {
    const [number, isAnswered, answer] = [record.number(), record.flag(), record.json()];
    const question = this.take(number);
    if (isAnswered) question?.resolve(answer);
    else question?.reject(new Error(typeof answer === 'string' ? answer : 'An edge could not answer.'));
  }

  private take(number: number): OpenQuestion | undefined {
    const question = this.open.get(number);
    this.open.delete(number);
    question?.alarm.cancel();
    return question;
  }
}

/** The edge's part. */
export function answerQuestion(record: StreamRecord, stream: Stream, answerers: Answerers): void {
  const [number, kind, question] = [record.number(), record.oneOf(QUESTIONS), record.json()];
  const reply = (isAnswered: boolean, json: string): unknown =>
    stream.write(TO_LEADER.answer).number(number).flag(isAnswered).text(json);
  const answer = async (): Promise<string> => JSON.stringify((await answerers[kind](question)) ?? null);
  answer().then(
    (json) => reply(true, json),
    (error: Error) => reply(false, JSON.stringify(error.message)),
  );
}
