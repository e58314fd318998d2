// Keys and the policy (3.1, 3.2), and the quorum (3.5).

/** @import { Bytes } from './bytes.js' */
import { MiB, fromBase64, fromRaw, isUTF8, ordinary, rawToText, toHex, toRaw } from './bytes.js';
import { Refusal, readable } from './errors.js';
import { sha256 } from './sha256.js';

/**
 * Names and origins are raw strings.
 * @typedef {{name: string, id: string, type: number, key: Bytes}} Key
 * @typedef {{name: string, key: Key}} Witness
 * @typedef {{name: string, threshold: number, members: (Witness | Group)[]}} Group
 * @typedef {{logs: Map<string, Key[]>, witnesses: Witness[], quorum: Witness | Group | null}} Policy
 */

export const policyLimit = MiB;
export const keyTypes = { log: 1, witness: 4, mldsa: 6 };

/** @param {string} raw */
export const isKeyName = (raw) => isUTF8(fromRaw(raw)) && /^[^+\p{White_Space}]+$/u.test(rawToText(raw));

/** @param {string} name @param {number} type @param {Bytes} key */
export const keyID = (name, type, key) => toHex(sha256(fromRaw(name + '\n'), Uint8Array.of(type), key).subarray(0, 4));

/** @param {string} vkey @param {number[]} types @returns {Key} */
function parseKey(vkey, types) {
  const [, name, id, encoded] = /^([^+]*)\+([0-9a-fA-F]{8})\+(.*)$/s.exec(vkey) ?? [];
  const bytes = name && isKeyName(name) && fromBase64(encoded);
  readable(bytes, 'the key is not of the form NAME+ID+KEY');
  const type = bytes[0], key = bytes.slice(1);
  readable(types.includes(type), 'the key is not of a type that this kind of line takes');
  readable(key.length === (type === keyTypes.mldsa ? 1312 : 32), 'the key has the wrong length');
  readable(id.toLowerCase() === keyID(name, type, key), 'the key does not match its id; copy it again');
  return { name, id: id.toLowerCase(), type, key };
}

/** @param {Bytes} bytes @returns {Policy} */
export function parsePolicy(bytes) {
  readable(bytes.length <= policyLimit, 'The policy is over the limit of 1 MiB. Is it the right file?');
  /** @type {Policy} */
  const policy = { logs: new Map(), witnesses: [], quorum: null };
  /** @type {Map<string, Witness | Group>} */
  const names = new Map();
  const seen = new Set();
  let groups = 0;

  /** @param {string} what @param {string} otherwise */
  const once = (what, otherwise) => {
    readable(!seen.has(what), otherwise);
    seen.add(what);
  };
  /** @param {Witness | Group} entry */
  const define = (entry) => {
    readable(entry.name !== 'none' && !names.has(entry.name), `the name "${rawToText(entry.name)}" is taken`);
    names.set(entry.name, entry);
  };
  /** @param {string} name */
  const defined = (name) => {
    const entry = names.get(name);
    readable(entry, `"${rawToText(name)}" is not defined on an earlier line`);
    return entry;
  };
  /** @param {string[]} fields @param {number} n */
  const thenURL = (fields, n) => fields.length === n || (fields.length === n + 1 && !fields[n].startsWith('#'));

  /** @param {string[]} fields */
  const take = ([word, ...fields]) => {
    if (word === 'log' && thenURL(fields, 1)) {
      const key = parseKey(fields[0], [keyTypes.log]);
      once('log ' + toRaw(key.key), 'another log line has this key');
      const keys = policy.logs.get(key.name) ?? [];
      keys.push(key);
      policy.logs.set(key.name, keys);
    } else if (word === 'witness' && thenURL(fields, 2)) {
      const witness = { name: fields[0], key: parseKey(fields[1], [keyTypes.witness, keyTypes.mldsa]) };
      once('witness ' + toRaw(witness.key.key), 'another witness has this key');
      define(witness);
      policy.witnesses.push(witness);
    } else if (word === 'group' && fields.length >= 3) {
      const [name, k, ...members] = fields;
      const threshold = k === 'any' ? 1 : k === 'all' ? members.length : /^[0-9]+$/.test(k) ? Number(k) : 0;
      readable(threshold >= 1 && threshold <= members.length, `the threshold is not "any", "all" or from 1 to ${members.length}`);
      for (const member of members) once('member ' + member, `"${rawToText(member)}" is a member twice`);
      define({ name, threshold, members: members.map(defined) });
      groups++;
    } else if (word === 'quorum' && fields.length === 1) {
      once('quorum', 'there is a quorum line already');
      policy.quorum = fields[0] === 'none' ? null : defined(fields[0]);
    } else {
      throw new Refusal('it is not "log VKEY [URL]", "witness NAME VKEY [URL]", "group NAME K MEMBER…" or "quorum NAME"');
    }
    readable(policy.logs.size <= 256 && policy.witnesses.length <= 64 && groups <= 256, 'the limits are 256 logs, 64 witnesses and 256 groups');
  };

  toRaw(ordinary(bytes)).split('\n').forEach((line, i) => {
    let end = line.length;
    while (line[end - 1] === '\r') end--;
    const text = line.slice(0, end);
    const fields = text.split(/[ \t]/).filter(Boolean);
    try {
      readable(!/[^\t -~\x80-\xff]/.test(text), 'it has a control character');
      if (fields.length > 0 && !fields[0].startsWith('#')) take(fields);
    } catch (error) {
      throw error instanceof Refusal ? new Refusal(`Line ${i + 1} of the policy: ${error.message}.`) : error;
    }
  });
  readable(seen.has('quorum'), 'The policy has no quorum line.');
  return policy;
}

/**
 * The value of a witness or a group, or null if it is not satisfied.
 * @param {Witness | Group} entry @param {Map<Witness, number>} values @param {1 | -1} direction 1 for lowest first
 * @returns {number | null}
 */
export function valueOf(entry, values, direction) {
  if ('key' in entry) return values.get(entry) ?? null;
  const satisfied = entry.members.flatMap((member) => valueOf(member, values, direction) ?? []);
  return satisfied.sort((a, b) => direction * (a - b))[entry.threshold - 1] ?? null;
}

/** Whether two sets of witnesses with no member in common can each satisfy it. @param {Witness | Group} entry @returns {boolean} */
function splits(entry) {
  return !('key' in entry) && entry.members.length + entry.members.filter(splits).length >= 2 * entry.threshold;
}

/** @param {Policy} policy */
export function policyWarnings({ quorum }) {
  if (!quorum) return ['The policy says "quorum none", so it takes the log at its word and no time is witnessed.'];
  const warning = "Two separate sets of the policy's witnesses can each make its quorum, so a log could show two histories though no witness lies.";
  return splits(quorum) ? [warning] : [];
}
