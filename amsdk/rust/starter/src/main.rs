//! Counts how often each word occurs in text files.
//!
//!     bobbin run . --input books --output counts

use bobbin::Job;
use bobbin::bstr::{BString, ByteSlice};

fn main() {
    bobbin::main(word_count);
}

fn word_count(job: &Job) {
    // Lines of bytes, since not all text is UTF-8. `read_lines` gives Strings.
    let words = job.input().read_byte_lines().process(|line, emit| {
        for word in line.fields_with(char::is_whitespace) {
            emit((BString::from(word), 1_i64));
        }
        Ok(())
    });
    words.sum().write_tsv(job.output());
}

#[test]
fn counts_words() {
    let written = bobbin::testing::Case::new().input("to be or not to be").run(word_count).unwrap();
    assert_eq!(written.output(), "be\t2\nnot\t1\nor\t1\nto\t2\n");
}
