// Whether a home's gaps are recorded in its chain (2.10).

/** @import { Bytes } from '../src/bytes.js' */
/** @import { Gap } from '../src/gapfile.js' */
import { fromText, toBase64, toHex, toRaw } from '../src/bytes.js';
import { member, stringOf } from '../src/json.js';
import { Tree } from '../src/merkle.js';
import { sha256 } from '../src/sha256.js';

/** @param {Gap} gap */
const lineOf = ({ first, last, subtrees }) => `${first} ${last} ${subtrees.map(({ root }) => toBase64(root)).join(' ')}\n`;

/** Takes a chain's records in order, and passes over its gaps. */
export class HomeGaps {
  /** How many records the gaps so far stand for. */
  dropped = 0;
  /** Whether the next record follows a gap. */
  justTaken = false;
  #gaps;
  #taken = 0;
  #tree = new Tree();
  #digest;
  /** The root at the end of the last gap that was taken. */
  #root = '';
  /** The number of the event that records the gaps, or 0. */
  #event = 0;

  /** @param {Gap[]} gaps */
  constructor(gaps) {
    this.#gaps = gaps;
    this.#digest = toHex(sha256(fromText(`anchorlog/gaps/v1\n${gaps.map(lineOf).join('')}`)));
    this.#takeGaps();
  }

  get recorded() {
    return this.#gaps.length === 0 || this.#event > 0;
  }

  /** @param {Bytes} line the next record */
  take(line) {
    if (this.#gaps.length === 0) return;
    this.#tree.add(sha256(line));
    this.justTaken = false;
    if (this.#taken === this.#gaps.length) this.#lookForEvent(line);
    this.#takeGaps();
  }

  #takeGaps() {
    while (this.#gaps.at(this.#taken)?.first === this.#tree.size + 1) {
      for (const { root, size } of this.#gaps[this.#taken].subtrees) {
        this.#tree.addSubtree(root, size);
        this.dropped += size;
      }
      this.#taken++;
      this.justTaken = true;
      this.#root = toBase64(this.#tree.root());
    }
  }

  /** @param {Bytes} line */
  #lookForEvent(line) {
    const name = stringOf(member(line, 'event'));
    const detail = member(line, 'detail');
    if (!detail) return;
    if (name === 'anchorlog.prune' || name === 'anchorlog.erase') {
      const binds = stringOf(member(detail, 'gapsSha256')) === this.#digest && stringOf(member(detail, 'root')) === this.#root;
      if (binds) this.#event ||= this.#tree.size;
    } else if (name === 'anchorlog.repair' || name === 'anchorlog.new-seal-key') {
      const sealed = toRaw(member(detail, 'sealedRecords') ?? new Uint8Array());
      if (/^\d+$/.test(sealed) && Number(sealed) < this.#event) this.#event = 0;
    }
  }
}
