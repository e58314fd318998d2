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
 * Says why an input is unreadable, if that is what an error means.
 * @param {unknown} error
 * @returns {string | null} null for any other error, such as a fault of this program or a cancelled check
 */
export function whyUnreadable(error) {
  if (error instanceof Refusal) return error.message;
  if (error instanceof DOMException && ['NotReadableError', 'NotFoundError'].includes(error.name)) {
    return 'The file cannot be read. If it has changed or moved, choose it again. If it is a folder, zip it first.';
  }
  return null;
}

/**
 * Returns what reading an input gives, or a Refusal if the input is unreadable. Any other error goes on up.
 * @template T
 * @param {() => Promise<T>} read
 * @returns {Promise<T | Refusal>}
 */
export async function orRefusal(read) {
  try {
    return await read();
  } catch (error) {
    const why = whyUnreadable(error);
    if (why === null) throw error;
    return new Refusal(why);
  }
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
