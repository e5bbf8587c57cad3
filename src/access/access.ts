import type { Action } from '../config/settings.ts';
import type { Address } from '../names/address.ts';
import type { Authorizer, Question } from './authorizer.ts';
import type { Identity } from './identity.ts';
import type { Quota } from './quotas.ts';

export interface Credentials {
  login?: string | undefined;
  passcode?: string | undefined;
  /** `Bearer …` from CONNECT or HTTP. */
  authorization?: string | undefined;
  remoteAddress: string;
}

/** Who may do what, under one version of the config. Refusals are StompErrors. */
export interface Access {
  /** There only with `auth.authorize`. */
  readonly authorizer?: Authorizer | undefined;
  /** Gives a promise only if it must wait: for a hash, a token's signature or the delay after wrong passwords. */
  logIn(credentials: Credentials): Identity | Promise<Identity>;
  /** Checks a newer token for the same user. */
  renew(identity: Identity, token: string): Identity | Promise<Identity>;
  /** What an identity from before a reload is now, or undefined if it is no longer let in. */
  recheck(identity: Identity): Identity | undefined;
  /** Whether the rules allow it. `address` is a name or a pattern, and not a temporary destination. */
  mayRead(identity: Identity, address: Address): boolean;
  mayWrite(identity: Identity, address: Address): boolean;
  /** For what the rules do not allow: the questions that must each get a yes, or undefined if none may be asked. */
  questionsAbout(identity: Identity, action: Action, address: Address): Question[] | undefined;
  isAdmin(identity: Identity): boolean;
  /** Whether it is anonymous, or came with a token and is no admin. With no `auth`, no one is. */
  isVisitor(identity: Identity): boolean;
  /** `NO_QUOTA` itself when nothing is limited. */
  quotaOf(identity: Identity): Quota;
}
