package bench;

/**
 * Splits bytes at ASCII white space. The corpus has no other kind, so the words are those of Go's
 * strings.FieldsSeq, and bytes that are not UTF-8 pass through.
 */
public final class Words {
  private int start;
  private int end;

  /** Goes back to the beginning, for another line. */
  public void reset() {
    end = 0;
  }

  /** Moves to the next word among the first length bytes of line, if there is one. */
  public boolean next(byte[] line, int length) {
    start = end;
    while (start < length && isSpace(line[start])) {
      start++;
    }
    end = start;
    while (end < length && !isSpace(line[end])) {
      end++;
    }
    return end > start;
  }

  /** Returns where the word starts. */
  public int start() {
    return start;
  }

  /** Returns the word's length. */
  public int length() {
    return end - start;
  }

  private static boolean isSpace(byte b) {
    return b == ' ' || b >= '\t' && b <= '\r';
  }
}
