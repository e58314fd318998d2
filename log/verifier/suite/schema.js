// The schema of records (2.6, 2.7).

/** @import { Bytes } from '../src/bytes.js' */
import { isUTF8, startsWith, toText } from '../src/bytes.js';
import { elements, isJSONObject, member, members, openObject, stringOf } from '../src/json.js';
import { parseTimestamp } from '../src/time.js';

/**
 * A type is a test of a JSON value.
 * @typedef {(value: Bytes) => boolean} Type
 */

/**
 * @param {RegExp} pattern
 * @returns {Type}
 */
const stringLike = (pattern) => (value) => {
  const text = stringOf(value);
  return text !== null && pattern.test(text);
};

/**
 * @param {Type} type
 * @returns {Type}
 */
const arrayOf = (type) => (value) => startsWith(value, '[') && [...elements(value)].every(type);

/**
 * An object that has each of these members once. A name that ends in "?" is optional.
 * @param {Record<string, Type>} table
 * @returns {Type}
 */
const objectWith = (table) => (value) =>
  startsWith(value, '{') &&
  Object.entries(table).every(([name, type]) => {
    const found = members(value, name.replace('?', ''), 2);
    if (found.length === 0) return name.endsWith('?');
    return found.length === 1 && type(found[0]);
  });

const anything = () => true;
const string = stringLike(/^/);
/** @type {Type} */
const timestamp = (value) => parseTimestamp(stringOf(value)) !== null;

/** @type {Record<string, Type>} */
const everyRecord = { v: (value) => toText(value) === '1', prevHash: stringLike(/^[0-9a-f]{64}$/i), ts: timestamp };

const eventRecord = objectWith({ ...everyRecord, event: string, detail: anything });

const decisionRecord = objectWith({
  ...everyRecord,
  action: objectWith({
    id: string,
    source: string,
    sessionId: string,
    ts: timestamp,
    type: stringLike(
      /^(shell|file_write|file_read|package_install|mcp_tool_list|mcp_tool_call|mcp_tool_result|network|git)$/,
    ),
    payload: objectWith({}),
    context: objectWith({}),
  }),
  decision: objectWith({
    action: stringLike(/^(allow|deny|require_approval|redact)$/),
    reason: string,
    findings: arrayOf(anything),
    'redactions?': arrayOf(anything),
  }),
  'redactionRefs?': arrayOf(objectWith({ path: stringLike(/^(\/|$)/), hmac: stringLike(/^[0-9a-f]{16}$/i) })),
});

/** @param {Bytes} line */
export function meetsSchema(line) {
  if (!isUTF8(line) || !isJSONObject(line)) return false;
  const record = line.subarray(line.indexOf(openObject));
  const isDecision = Boolean(member(record, 'action') ?? member(record, 'decision'));
  const isEvent = Boolean(member(record, 'event'));
  // A record is of exactly one of the two kinds.
  if (isDecision === isEvent) return false;
  return isEvent ? eventRecord(record) : decisionRecord(record);
}
