// One pass over a chain, against the anchor points of every series (7.4).

/** @import { AuditOptions } from './anchors.js' */
/** @import { Bytes } from './bytes.js' */
/** @import { Series } from './series.js' */
/** @import { Line } from './stream.js' */
import { equal, isWhiteSpace } from './bytes.js';
import { Form, firstLink, prevHashOf } from './form.js';
import { countObjects, isTorn, recordTimeOf } from './lines.js';
import { Tree } from './merkle.js';
import { sha256 } from './sha256.js';
import { Timeline } from './timeline.js';

const emptyLine = new Uint8Array(0);

const mostBreaks = 20;

/**
 * Takes a chain's lines in order. It only gathers facts, here and in each Series, and audit.js judges them. A
 * line is "claimed" if it comes before the last anchor, so that a statement should cover it.
 */
export class ChainReader {
  /** The records tree, whose size is the number of lines that were taken as records. */
  tree = new Tree();
  /** Reads the same lines by the stricter rules of 2.3, to find damage. */
  form = new Form();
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

  /** Empty lines that are held back, since they count only if something follows them. */
  #pendingEmptyLines = 0;
  /** The hash of the last record. */
  #head = firstLink;
  /** @type {bigint | null} the ts of the last record */
  #ts = null;
  #series;
  #anchored;
  #options;
  #onRecord;

  /**
   * @param {Series[]} series
   * @param {number} anchored
   * @param {AuditOptions} options
   * @param {(line: Bytes, claimed: boolean) => void} [onRecord] is given each line that is taken as a record
   */
  constructor(series, anchored, options, onRecord) {
    this.#onRecord = onRecord;
    this.#series = series;
    this.#anchored = anchored;
    this.#options = options;
    this.timeline = new Timeline(options.maxLag);
    this.#reachPoints();
  }

  /**
   * Takes the file's next line.
   * @param {Line} line
   */
  read(line) {
    const { bytes, terminated } = line;
    const prevHash = bytes && prevHashOf(bytes);
    this.form.take(line, prevHash);
    if (bytes?.length === 0) {
      this.#pendingEmptyLines++;
      return;
    }
    while (this.#pendingEmptyLines > 0) {
      this.#consider(emptyLine, true, null);
      this.#pendingEmptyLines--;
    }
    if (bytes) this.#consider(bytes, terminated, prevHash);
    else this.cutShort = true;
  }

  /**
   * Steps 2 and 3: passes over a line, or takes it as the next record.
   * @param {Bytes} line
   * @param {boolean} terminated
   * @param {Bytes | null} prevHash
   */
  #consider(line, terminated, prevHash) {
    const claimed = this.tree.size < this.#anchored;
    const isBlankAfterAnchor = !claimed && this.linked && !prevHash && isWhiteSpace(line);
    if (isBlankAfterAnchor) return;

    const hash = sha256(line);
    const torn = !terminated && isTorn(line);
    if (torn) {
      // A torn line is a record only if it was anchored as it stands, or if it ends a plain log.
      const isRecord = claimed ? this.#completesPoint(hash) : !this.linked;
      if (!isRecord) {
        this.halfWritten = true;
        return;
      }
    }

    this.tree.add(hash);
    this.#onRecord?.(line, claimed);
    const record = this.tree.size;
    if (!this.#options.plain) this.#checkLink(record, prevHash);
    this.endsTorn = torn;
    this.endsUnfinished = !terminated && !this.linked;
    this.#head = hash;
    this.#ts = recordTimeOf(line, this.#options);
    this.timeline.add(record, this.#ts, claimed);
    if (!claimed) this.hiddenRecords += Math.max(0, countObjects(line) - 1);
    this.#reachPoints();
  }

  /**
   * Step 4: notes a break if the record does not name the one before it.
   * @param {number} record
   * @param {Bytes | null} prevHash
   */
  #checkLink(record, prevHash) {
    this.linked ||= prevHash !== null;
    const broken = !prevHash || !equal(prevHash, this.#head);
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

    const { head } = series.latest;
    const headMatches = !point.final || !head || equal(head, this.#head);
    const matches = equal(point.root, root) && headMatches;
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
