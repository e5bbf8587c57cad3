export { type Client, connect } from './client.ts';
export { ClientError, JobError } from './errors.ts';
export type { Body, Headers } from './frames.ts';
export type { Job } from './job.ts';
export type { Listener, ListenOptions } from './listener.ts';
export type { Message } from './message.ts';
export type { ConnectOptions, Status } from './options.ts';
export type { RequestOptions, Responder, RespondOptions } from './requests.ts';
export type { RetryPolicy, Worker, WorkOptions } from './worker.ts';
