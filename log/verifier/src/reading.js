// One pass over a chain, against the anchor points of every series (7.4), with its gaps (10.4).

/** @import { AuditOptions } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Gap } from './gapfile.js' */
/** @import { HashedLine } from './hashing.js' */
/** @import { Subtree } from './merkle.js' */
/** @import { Series } from './series.js' */
import { equal, isWhiteSpace, toBase64 } from './bytes.js';
import { Form, firstLink, prevHashOf } from './form.js';
import { countObjects, isTorn, recordTimeOf } from './lines.js';
import { Tree } from './merkle.js';
import { sha256 } from './sha256.js';
import { Timeline } from './timeline.js';

/**
 * What a reader is told beside the lines.
 * @typedef {object} Extras
 * @property {Gap[]} gaps
 * @property {boolean} allowsGaps whether the pack has the format in which empty lines at the end can be records
 * @property {number[]} rootsWanted the numbers of records over which the root is to be kept
 * @property {(line: Bytes, claimed: boolean, record: number) => void} [onRecord] is given each line that is taken as a record
 */

const emptyLine = { terminated: true, hash: sha256() };
const noBytes = new Uint8Array(0);

const mostBreaks = 20;

/**
 * Takes a chain's lines in order. It only gathers facts, here and in each Series, and audit.js judges them. A
 * line is "claimed" if it comes before the last anchor, so that a statement should cover it.
 */
export class ChainReader {
  /** The records tree, whose size is the number of records that were taken, shown or not. */
  tree = new Tree();
  /** Reads the same lines by the stricter rules of 2.3, to find damage. */
  form;
  timeline;
  /** Whether some record has a prevHash, and the auditor wants links checked. */
  linked = false;
  /** Whether the reading stopped at a line that is too long. */
  cutShort = false;
  /** Whether an unterminated last line was passed over. */
  halfWritten = false;
  /** Whether the last line was taken as a record though it is torn, as it is in a plain log. */
  endsTorn = false;
  /** Whether the last record lacks its LF, in a chain that is not linked. */
  endsUnfinished = false;
  /** How many further records other programs could find in the lines that are not claimed. */
  hiddenRecords = 0;
  /** @type {number[]} the first records whose link is broken */
  breaks = [];
  /** How many of the gaps were taken. */
  gapsTaken = 0;
  /** @type {Map<number, string>} those of the wanted roots that are known, in base64 */
  roots = new Map();

  /** Empty lines that are held back, since they count only if something follows them. */
  #pendingEmptyLines = 0;
  /** @type {Bytes | null} the hash of the last record, or null if that is in a gap */
  #head = firstLink;
  /** @type {bigint | null} the ts of the last record */
  #ts = null;
  #series;
  #anchored;
  #options;
  #extras;
  #rootsWanted;

  /**
   * @param {Series[]} series
   * @param {number} anchored
   * @param {AuditOptions} options
   * @param {Extras} extras
   */
  constructor(series, anchored, options, extras) {
    this.#extras = extras;
    this.#rootsWanted = new Set(extras.rootsWanted);
    this.#series = series;
    this.#anchored = anchored;
    this.#options = options;
    this.form = new Form(extras.gaps);
    this.timeline = new Timeline(options.maxLag, options.since);
    this.#reachPoints();
    this.#takeGaps();
  }

  /**
   * Takes the file's next line.
   * @param {HashedLine} line
   */
  read(line) {
    const { bytes } = line;
    const prevHash = bytes && prevHashOf(bytes);
    this.form.take(line, prevHash);
    const countsEvenIfLast = this.#extras.allowsGaps && this.tree.size < this.#anchored;
    if (bytes?.length === 0 && !countsEvenIfLast) {
      this.#pendingEmptyLines++;
      return;
    }
    while (this.#pendingEmptyLines > 0) {
      this.#consider(noBytes, emptyLine, null);
      this.#pendingEmptyLines--;
    }
    if (bytes) this.#consider(bytes, line, prevHash);
    else this.cutShort = true;
  }

  /**
   * Steps 2 and 3: passes over a line, or takes it as the next record.
   * @param {Bytes} line
   * @param {{terminated: boolean, hash: Bytes, subtree?: Subtree}} facts
   * @param {Bytes | null} prevHash
   */
  #consider(line, { terminated, hash, subtree }, prevHash) {
    const claimed = this.tree.size < this.#anchored;
    const isBlankAfterAnchor = !claimed && this.linked && !prevHash && isWhiteSpace(line);
    if (isBlankAfterAnchor) return;

    const torn = !terminated && isTorn(line);
    if (torn) {
      // A torn line is a record only if it was anchored as it stands, or if it ends a plain log.
      const isRecord = claimed ? this.#completesPoint(hash) : !this.linked;
      if (!isRecord) {
        this.halfWritten = true;
        return;
      }
    }

    this.tree.add(hash, subtree);
    const record = this.tree.size;
    this.#extras.onRecord?.(line, claimed, record);
    if (!this.#options.plain) this.#checkLink(record, prevHash);
    this.endsTorn = torn;
    this.endsUnfinished = !terminated && !this.linked;
    this.#head = hash;
    this.#ts = recordTimeOf(line, this.#options);
    this.timeline.add(record, this.#ts, claimed);
    if (!claimed) this.hiddenRecords += Math.max(0, countObjects(line) - 1);
    this.#reachPoints();
    this.#takeGaps();
  }

  /** Takes gaps for as long as one starts at the next record. */
  #takeGaps() {
    const { gaps } = this.#extras;
    while (gaps.at(this.gapsTaken)?.first === this.tree.size + 1) {
      const { first, last, subtrees } = gaps[this.gapsTaken];
      this.gapsTaken++;
      for (const series of this.#series) {
        while (series.points[series.reached]?.seq < last) {
          const point = series.points[series.reached];
          this.timeline.noteNewest(point, series, this.#series);
          series.endsInGap = point.final;
          series.reached++;
        }
      }
      for (const { root, size } of subtrees) this.tree.addSubtree(root, size);
      if (first <= this.#anchored) this.timeline.addGap(Math.min(last, this.#anchored));
      this.#head = null;
      this.#ts = null;
      this.#reachPoints();
    }
  }

  /**
   * Step 4: notes a break if the record does not name the one before it.
   * @param {number} record
   * @param {Bytes | null} prevHash
   */
  #checkLink(record, prevHash) {
    this.linked ||= prevHash !== null;
    const broken = this.#head !== null && (!prevHash || !equal(prevHash, this.#head));
    if (broken && this.breaks.length < mostBreaks && !this.#options.acceptBreaks.has(record)) this.breaks.push(record);
  }

  /**
   * Whether one more record with this hash would give the root of some series' next point.
   * @param {Bytes} hash
   */
  #completesPoint(hash) {
    const root = this.tree.rootWith(hash);
    return this.#series.some(({ points, reached }) => reached < points.length && equal(points[reached].root, root));
  }

  /** Compares the records so far with each point that covers just so many. */
  #reachPoints() {
    if (this.#rootsWanted.has(this.tree.size)) this.roots.set(this.tree.size, toBase64(this.tree.root()));
    // Most records reach no point, so the root is computed only when one does.
    let root;
    for (const series of this.#series) {
      while (series.points[series.reached]?.seq === this.tree.size) {
        root ??= this.tree.root();
        this.#reachNextPoint(series, root);
      }
    }
  }

  /**
   * @param {Series} series
   * @param {Bytes} root that of the records so far
   */
  #reachNextPoint(series, root) {
    const point = series.points[series.reached];
    series.reached++;
    point.ts = this.#ts;
    this.timeline.noteNewest(point, series, this.#series);

    const { head } = series.latest;
    const headMatches = !point.final || !head || !this.#head || equal(head, this.#head);
    const matches = equal(point.root, root) && headMatches;
    point.matched = matches;
    // Unless the receipts link up, one could be of a statement that the log holds but never accepted.
    const isKnownAccepted = series.complete || point.final;
    if (isKnownAccepted && matches) {
      series.lastMatch = point;
      series.firstMismatch = null;
    } else if (isKnownAccepted) {
      series.firstMismatch ??= point;
    }
    this.timeline.reach(point, matches, series, this.#series);
  }
}
