//! What the conformance jobs leave out: odd types, order, and the words of failures.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use bobbin::bstr::BString;
use bobbin::testing::Case;
use bobbin::{Date, Decimal, Desc, Job, Record, Test, Time, agg};
use serde::{Deserialize, Serialize};

fn after_a_sort<K: Record, V: Record>(pairs: &[(K, V)]) -> Vec<(K, V)> {
    let seen = Rc::new(RefCell::new(Vec::new()));
    let job = |job: &Job| {
        let (pairs, seen) = (pairs.to_vec(), seen.clone());
        let sorted = job.range(pairs.len() as i64).map(move |i| pairs[i as usize].clone()).sort();
        sorted.map(move |pair| seen.borrow_mut().push(pair)).map(|()| 0).write_tsv(job.output());
    };
    Case::new().run(job).unwrap();
    seen.take()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
enum Size {
    Small,
    #[serde(rename = "XL")]
    Large,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Everything {
    data: BString,
    size: Size,
    letter: char,
    small: (i8, u16, f32),
    price: Decimal,
    day: Date,
    at: Time,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tags: Vec<Option<String>>,
    lists: Option<Vec<Vec<u8>>>,
    props: HashMap<String, BTreeMap<i64, bool>>,
    last: Option<(Vec<i64>, String)>,
}

fn decimal(text: &str) -> Decimal {
    text.parse().unwrap()
}

#[test]
fn every_type_comes_back_from_a_shuffle() {
    let plain = Everything {
        data: "".into(),
        size: Size::Small,
        letter: '\0',
        small: (0, 0, 0.0),
        price: decimal("0.00"),
        day: Date::default(),
        at: Time::default(),
        tags: vec![],
        lists: None,
        props: HashMap::new(),
        last: None,
    };
    let full = Everything {
        data: b"\0\xff\x01".into(),
        size: Size::Large,
        letter: 'é',
        small: (-128, 65535, 0.1),
        price: decimal(&format!("-{}.9", "9".repeat(37))),
        day: "0001-01-01".parse().unwrap(),
        at: "1969-12-31T23:59:59.000000001Z".parse().unwrap(),
        tags: vec![None, Some("\0".into())],
        lists: Some(vec![vec![], vec![0, 1]]),
        props: (0..20).map(|n| (n.to_string(), BTreeMap::from([(-n, true), (n + 1, false)]))).collect(),
        last: Some((vec![], "a\0\u{1}".into())),
    };
    let pairs = [(1, plain), (2, full)];
    assert_eq!(after_a_sort(&pairs), pairs);
}

#[test]
fn keys_sort_field_by_field() {
    let key = |a: &str, b: Option<&str>| ((a.to_owned(), Desc(b.map(str::to_owned))), ());
    let sorted = [key("a", Some("xy")), key("a", Some("x")), key("a", None), key("a\0", Some("")), key("b", None)];
    assert_eq!(after_a_sort(&[3, 2, 4, 0, 1].map(|i| sorted[i].clone())), sorted);
}

#[test]
fn equal_numbers_are_one_key() {
    let job = |job: &Job| {
        let keys = job.input().read_lines().map(|line| ((line.parse::<f64>().unwrap(), decimal(&line)), 1));
        keys.count().write_tsv(job.output());
    };
    assert_eq!(Case::new().input("-0.0\n0\n1.50\n1.5\n").run(job).unwrap().output(), "0\t0\t2\n1.5\t1.5\t2\n");
}

#[test]
fn decimals_are_exact() {
    let most = decimal(&"9".repeat(38));
    assert_eq!((decimal("0.1") + decimal("0.20") - decimal("-1") * decimal("2.5")).to_string(), "2.80");
    assert_eq!(decimal("-2").divide(decimal("3"), 4).to_string(), "-0.6667");
    assert_eq!((most - Decimal::from(1)).divide(most, 37).to_string(), format!("1.{}", "0".repeat(37)));
    assert_eq!(
        format!("{:.1} {} {}", decimal("-0.25"), decimal("2.449").round(1), decimal("7").round(2)),
        "-0.3 2.4 7.00"
    );
    assert!(decimal("-10") < decimal("-9.99") && decimal("1.50") == decimal("1.5") && most > decimal("0.1"));
    assert!(["", ".", "1.-2", "1e3", "1.2.3"].iter().all(|text| text.parse::<Decimal>().is_err()));
    assert!(std::panic::catch_unwind(|| most + most).is_err());
}

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    size: Size,
    #[serde(rename = "Amount (EUR)")]
    total: Decimal,
}

#[test]
fn a_total_of_nothing() {
    let job = |job: &Job| {
        let sales = job.input().only("Amount (EUR)", Test::Above(decimal("5"))).read_csv::<Sale>();
        sales.total((agg::count(), agg::max(|sale: &Sale| sale.total))).write_tsv(job.output());
    };
    assert_eq!(Case::new().input("size,Amount (EUR)\nXL,1.50\n").run(job).unwrap().output(), "0\t\n");
}

#[test]
fn a_column_may_be_missing_only_on_request() {
    let read = |input: bobbin::Input, job: &Job| input.read_csv::<Sale>().write_tsv(job.output());
    let written = Case::new().input("size\nXL\n").run(|job| read(job.input().may_lack("Amount (EUR)"), job));
    assert_eq!(written.unwrap().output(), "XL\t0\n");
    assert_fails(b"size\nXL\n", |job| read(job.input(), job), &["may_lack(column)"]);
}

fn assert_fails(input: &[u8], job: impl Fn(&Job), wanted: &[&str]) {
    let failure = Case::new().input(input).run(job).unwrap_err().0;
    assert!(wanted.iter().all(|part| failure.contains(part)), "{failure}");
}

#[test]
fn a_panic_names_its_line_behind_a_join() {
    let job = |job: &Job| {
        let joined = job.input().read_lines().key_by(|_| 0).join(&job.range(1).key_by(|n| *n));
        joined.map(|(_, (line, _))| line.parse::<i64>().unwrap()).write_tsv(job.output());
    };
    assert_fails(b"1\n2\nx\n4\n", job, &["panic: ", "InvalidDigit", "at steps.rs:", "input:3 "]);
}

#[test]
fn input_that_does_not_fit_is_named() {
    assert_fails(b"a\ncaf\xe9\n", |job| job.input().read_lines().write_tsv(job.output()), &["not UTF-8", "input:2 "]);
    let job = |job: &Job| job.input().read_csv::<Sale>().map(|sale| sale.total).write_tsv(job.output());
    assert_fails(b"size,Amount (EUR)\nM,1\n", job, &["unknown variant `M`", "input:2 "]);
    assert_fails(b"", |job| drop(job.side_file("words")), &["side file \"words\""]);
}

#[test]
fn a_type_that_does_not_fit_is_refused() {
    #[derive(Clone, Serialize, Deserialize)]
    struct Tree {
        children: Vec<Tree>,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Aliased {
        #[serde(alias = "b")]
        a: i64,
    }
    #[derive(Clone, Serialize, Deserialize)]
    struct Flat {
        #[serde(flatten)]
        sale: Sale,
    }
    assert_fails(b"", |job| drop(job.input().read_json_lines::<Tree>()), &["Tree", "holds itself"]);
    assert_fails(b"", |job| drop(job.input().read_json_lines::<Aliased>()), &["alias"]);
    assert_fails(b"", |job| drop(job.input().read_json_lines::<Flat>()), &["flatten"]);
    assert_fails(b"", |job| drop(job.input().read_csv::<i64>()), &["needs a struct", "steps.rs:"]);
}
