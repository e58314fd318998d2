// The workers that hash a long chain beside the page.

/** @import { Batch, Digests } from './digests.js' */
import { workerScript } from './digests.js';

/** The page's own thread reads the lines, and cannot keep more workers busy. */
const workerCount = Math.min(navigator.hardwareConcurrency || 2, 4);

// A page on disk can start a worker only from a blob, and such a worker is bound by the page's security policy. That policy
// allows one Trusted Types policy, which is taken here. So where browsers enforce it, no other script can become a worker.
const scriptURL = URL.createObjectURL(new Blob([workerScript], { type: 'text/javascript' }));
const urlPolicy = Reflect.get(globalThis, 'trustedTypes')?.createPolicy('worker', { createScriptURL: () => scriptURL });
const trustedURL = urlPolicy?.createScriptURL('') ?? scriptURL;

/** Hands batches to workers in turn, and starts each when it is first needed. Call stop at the end. */
export class Workers {
  /** @type {Worker[]} */
  #workers = [];
  /** @type {Map<number, {resolve: (digests: Digests) => void, reject: (error: Error) => void}>} by the batch's number */
  #waiting = new Map();
  #sent = 0;
  /** @type {Error | null} */
  #failure = null;

  /**
   * Has a worker hash a batch, and gives the batch's bytes away. Once any worker has failed, every batch fails.
   * @param {Batch} batch
   * @returns {Promise<Digests>}
   */
  digest(batch) {
    const number = this.#sent++;
    return new Promise((resolve, reject) => {
      this.#waiting.set(number, { resolve, reject });
      try {
        if (this.#failure) throw this.#failure;
        this.#workers[number % workerCount] ??= this.#start();
        this.#workers[number % workerCount].postMessage({ number, batch }, [batch.bytes.buffer]);
      } catch (error) {
        this.#fail(String(error));
      }
    });
  }

  stop() {
    for (const worker of this.#workers) worker.terminate();
  }

  #start() {
    const worker = new Worker(trustedURL);
    worker.onmessage = ({ data: { number, digests, error } }) => {
      if (!digests) this.#fail(error);
      this.#waiting.get(number)?.resolve(digests);
      this.#waiting.delete(number);
    };
    // Chromium ignores a worker's onmessageerror, so this has to be a listener.
    worker.addEventListener('messageerror', () => this.#fail('its answer did not arrive'));
    worker.onerror = (event) => {
      event.preventDefault();
      this.#fail(event.message || 'the browser did not start it');
    };
    return worker;
  }

  /** @param {string} why */
  #fail(why) {
    // This is neither a Refusal nor a Failure, since the audit of a fleet would hold those against a machine.
    this.#failure ??= new Error(`a background task that hashes the records failed: ${why}`);
    for (const { reject } of this.#waiting.values()) reject(this.#failure);
    this.#waiting.clear();
  }
}
