// One pass over a chain, against the marks of every series (7.4).

/** @import { Question } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Series } from './marks.js' */
/** @import { Line } from './stream.js' */
import { equal, isWhiteSpace } from './bytes.js';
import { Form, firstLink, prevHashOf, tsOf } from './form.js';
import { agreedTsOf, countObjects, isTorn } from './lines.js';
import { Tree } from './merkle.js';
import { sha256 } from './sha256.js';
import { Timeline } from './timeline.js';

const emptyLine = new Uint8Array(0);

export class Reading {
  tree = new Tree();
  form = new Form();
  timeline;
  linked = false;
  cutShort = false;
  /** Whether an unterminated last line was passed over. */
  halfWritten = false;
  /** Whether one was taken as a record though it is torn, as it is in a plain log. */
  endsTorn = false;
  /** Whether the last record lacks its LF, in a chain that is not linked. */
  endsUnfinished = false;
  /** The further records that other programs could find in the lines that are not claimed. */
  hidden = 0;
  /** @type {number[]} the first 20 */
  breaks = [];
  /** Empty lines that count only if something follows them. */
  #empties = 0;
  #head = firstLink;
  /** @type {bigint | null} of the last record */
  #ts = null;
  #series;
  #anchored;
  #question;

  /** @param {Series[]} series @param {number} anchored @param {Question} question */
  constructor(series, anchored, question) {
    this.#series = series;
    this.#anchored = anchored;
    this.#question = question;
    this.timeline = new Timeline(question.maxLag);
    this.#reachMarks();
  }

  /** @param {Line} line */
  read(line) {
    const { bytes, terminated } = line, prevHash = bytes && prevHashOf(bytes);
    this.form.take(line, prevHash);
    if (bytes?.length === 0) {
      this.#empties++;
      return;
    }
    for (; this.#empties > 0; this.#empties--) this.#consider(emptyLine, true, null);
    if (bytes) this.#consider(bytes, terminated, prevHash);
    else this.cutShort = true;
  }

  /** @param {Bytes} line @param {boolean} terminated @param {Bytes | null} prevHash */
  #consider(line, terminated, prevHash) {
    const claimed = this.tree.size < this.#anchored, { plain, acceptBreaks, maxLag } = this.#question;
    if (!claimed && this.linked && !prevHash && isWhiteSpace(line)) return;
    const hash = sha256(line), torn = !terminated && isTorn(line);
    if (torn && !(claimed ? this.#completesMark(hash) : !this.linked)) {
      this.halfWritten = true;
      return;
    }
    this.tree.add(hash);
    this.endsTorn = torn;
    const record = this.tree.size;
    if (!plain) {
      this.linked ||= prevHash !== null;
      const broken = !prevHash || !equal(prevHash, this.#head);
      if (broken && this.breaks.length < 20 && !acceptBreaks.has(record)) this.breaks.push(record);
    }
    this.endsUnfinished = !terminated && !this.linked;
    this.#head = hash;
    this.#ts = maxLag === null ? tsOf(line) : agreedTsOf(line);
    this.timeline.add(record, this.#ts, claimed);
    if (!claimed) this.hidden += Math.max(0, countObjects(line) - 1);
    this.#reachMarks();
  }

  /** @param {Bytes} hash */
  #completesMark(hash) {
    const root = this.tree.rootWith(hash);
    return this.#series.some(({ marks, reached }) => reached < marks.length && equal(marks[reached].root, root));
  }

  #reachMarks() {
    let root;
    for (const series of this.#series) {
      while (series.marks[series.reached]?.seq === this.tree.size) {
        const mark = series.marks[series.reached++], { head } = series.latest;
        mark.ts = this.#ts;
        root ??= this.tree.root();
        const matches = equal(mark.root, root) && (!mark.final || !head || equal(head, this.#head));
        if (series.complete || mark.final) {
          series.bad = matches ? null : (series.bad ?? mark);
          if (matches) series.good = mark;
        }
        this.timeline.reach(mark, matches, series, this.#series);
      }
    }
  }
}
