import type { AuthConfig, Config } from '../../src/config/config.ts';
import { ADMIN, refused, World } from '../support/world.ts';
import { SECRET, sign } from './support.ts';

export const FORBIDDEN = refused('forbidden');

export const guarded = (auth: AuthConfig): Config => ({ auth: { users: [ADMIN], jwt: { secret: SECRET }, ...auth } });

export const guardedWorld = (auth: AuthConfig, config: Config = {}) => World.open({ ...guarded(auth), ...config });

/** The CONNECT headers of a user who has a token. */
export const as = async (sub: string, claims = {}) => ({ passcode: await sign({ sub, ...claims }) });

export const AS_ADMIN = { login: ADMIN.name, passcode: ADMIN.password };
