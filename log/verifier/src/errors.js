// The two ways in which a check can end early (1.2).

/** The input is unreadable, so there is no verdict. */
export class Refusal extends Error {}

/** A check of sections 3 to 5 failed. Its caller says which reason that becomes. */
export class Failure extends Error {
  /**
   * @param {'malformed' | 'false' | 'untrusted'} kind
   * @param {string} message
   */
  constructor(kind, message) {
    super(message);
    this.kind = kind;
  }
}

/**
 * Fails the check as malformed, unless the condition holds: the bytes are not in their format.
 * @param {unknown} condition
 * @param {string} message
 * @returns {asserts condition}
 */
export function malformedUnless(condition, message) {
  if (!condition) throw new Failure('malformed', message);
}

/**
 * Fails the check as false, unless the condition holds: a signature or a proof is wrong.
 * @param {unknown} condition
 * @param {string} message
 * @returns {asserts condition}
 */
export function falseUnless(condition, message) {
  if (!condition) throw new Failure('false', message);
}

/**
 * Fails the check as untrusted, unless the condition holds: the policy does not vouch for the evidence.
 * @param {unknown} condition
 * @param {string} message
 * @returns {asserts condition}
 */
export function untrustedUnless(condition, message) {
  if (!condition) throw new Failure('untrusted', message);
}

/**
 * Ends the whole check with no verdict, unless the condition holds.
 * @param {unknown} condition
 * @param {string} message
 * @returns {asserts condition}
 */
export function refuseUnless(condition, message) {
  if (!condition) throw new Refusal(message);
}

/**
 * Returns the check's result or its Failure.
 * Any other error goes on up, so that a fault of this program or of the browser is never held against the evidence.
 * @template T
 * @param {() => T | Promise<T>} check
 * @returns {Promise<T | Failure>}
 */
export async function attempt(check) {
  try {
    return await check();
  } catch (error) {
    if (error instanceof Failure) return error;
    throw error;
  }
}
