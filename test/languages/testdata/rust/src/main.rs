//! These are the conformance jobs in Rust. Each SDK has the same ones, and must write the same files.

use std::collections::HashMap;

use bobbin::chrono::TimeDelta;
use bobbin::{Dataset, Date, Decimal, Desc, Job, Test, Time, agg};
use serde::{Deserialize, Serialize};

fn main() {
    bobbin::main(|job| match job.param("job").unwrap_or_default() {
        "words" => words(job),
        "store" => store(job),
        "load" => load(job),
        "joins" => joins(job),
        "aggregates" => aggregates(job),
        "order" => order(job),
        "merges" => merges(job),
        "sides" => sides(job),
        "loop" => rounds(job),
        "fail" => fail(job),
        fault => misbehave(job, fault.into()),
    });
}

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    id: i64,
    customer: Option<i64>,
    day: Date,
    item: String,
    price: Decimal,
    stars: Option<i64>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Customer {
    id: i64,
    name: String,
}

#[derive(Clone, Serialize, Deserialize)]
struct Event {
    user: String,
    at: Time,
    day: Date,
    price: Decimal,
    score: Option<f64>,
    paid: bool,
    tags: Vec<String>,
    props: HashMap<String, f64>,
    place: Place,
}

#[derive(Clone, Serialize, Deserialize)]
struct Place {
    city: String,
    zip: Option<i64>,
}

fn sales(job: &Job) -> Dataset<Sale> {
    job.named_input("sales").read_csv()
}

fn customers(job: &Job) -> Dataset<Customer> {
    job.named_input("customers").read_csv()
}

fn words(job: &Job) {
    let stop = String::from_utf8(job.side_file("stop.txt")).unwrap();
    let stopped = job.counter("stopped");
    let ones = job.input().read_lines().process(move |line, emit| {
        for word in line.split_whitespace() {
            if stop.lines().any(|unwanted| unwanted == word) {
                stopped.add(1);
            } else {
                emit((word.to_owned(), 1_i64));
            }
        }
        Ok(())
    });
    ones.sum().write_tsv(job.output());
}

fn store(job: &Job) {
    let tagged = job.input().read_json_lines().map(|mut event: Event| {
        event.tags.push(event.place.city.clone());
        Event { at: Time(*event.at + TimeDelta::hours(1)), price: event.price + event.price, ..event }
    });
    tagged.write_parquet(job.output().partitioned_by("day"));
}

fn load(job: &Job) {
    let events = job.input().only("day", Test::AtLeast("2026-03-01".to_owned())).read_parquet::<Event>();
    events.filter(|event| event.user != "nobody").write_json_lines(job.output());
}

fn joins(job: &Job) {
    let left = sales(job).map(|sale| (sale.customer, sale.id));
    let right = customers(job).map(|customer| (Some(customer.id), customer.name));
    left.join(&right).write_tsv(job.named_output("inner"));
    left.left_join(&right).write_tsv(job.named_output("left"));
    right.semi_join(&left).write_tsv(job.named_output("semi"));
    left.anti_join(&right).write_tsv(job.named_output("anti"));
}

fn aggregates(job: &Job) {
    let summary = || {
        (
            agg::count(),
            agg::count_of(|s: &Sale| s.stars),
            agg::distinct(|s: &Sale| s.customer),
            agg::sum(|s: &Sale| s.price),
            agg::mean(|s: &Sale| s.stars),
            agg::min(|s: &Sale| s.day),
            agg::max(|s: &Sale| s.price),
        )
    };
    let some = job.named_input("sales").only("item", Test::NotEqual("ink".to_owned())).read_csv::<Sale>();
    some.key_by(|sale| sale.item.clone()).aggregate(summary()).write_tsv(job.named_output("items"));
    some.total(summary()).write_tsv(job.named_output("total"));
}

fn order(job: &Job) {
    let all = sales(job);
    all.map(|sale| (Desc(sale.price), sale.id)).top_k(3).write_tsv(job.named_output("top"));
    all.map(|sale| (sale.item, sale.id)).sort().write_tsv(job.named_output("sorted"));
    all.map(|sale| sale.day).distinct().write_tsv(job.named_output("days"));
}

fn merges(job: &Job) {
    let all = sales(job);
    let ids = all.map(|sale| (sale.item, sale.id));
    all.map(|sale| (sale.item, sale.price)).sum().write_tsv(job.named_output("sum"));
    ids.count().write_tsv(job.named_output("count"));
    ids.aggregate(agg::max(i64::clone)).write_tsv(job.named_output("max"));
    ids.combine(|a, b| a * b).write_tsv(job.named_output("product"));
    let digits = ids.reduce(|item, ids, emit| {
        emit((item, ids.fold(0, |digits, id| 100 * digits + id)));
        Ok(())
    });
    digits.write_tsv(job.named_output("digits"));
}

fn sides(job: &Job) {
    let all = sales(job);
    let mean = all.total(agg::mean(|sale: &Sale| sale.price)).single();
    let names = customers(job).map(|customer| (customer.id, customer.name)).lookup();
    let dear = all.using(&[&mean, &names]).filter(move |sale| Some(sale.price.to_f64()) > *mean.value());
    dear.flat_map(move |sale| Some((sale.id, names.get(&sale.customer?)?))).write_tsv(job.output());
}

fn rounds(job: &Job) {
    let doubled = job.range(5).map(|n| n + 1).repeat_until(20, |before| {
        let after = before.map(|n| 2 * n);
        let end = after.all(|n| *n > 100);
        (after, end)
    });
    doubled.write_tsv(job.output());
}

fn fail(job: &Job) {
    let sold = sales(job).try_map(|sale| match sale.id {
        7 => Err(format!("cannot sell {}", sale.item).into()),
        id => Ok((id, sale.item)),
    });
    sold.write_tsv(job.output());
}

fn misbehave(job: &Job, fault: String) {
    let mut hoard = Vec::new();
    let ids = sales(job).map(move |sale| match &*fault {
        _ if sale.id != 7 => sale.id,
        "panic" => [1, 2][sale.id as usize],
        "exit" => std::process::exit(3),
        _ => loop {
            if fault == "hoard" {
                hoard.push(vec![1_u8; 1 << 20]);
            }
            std::hint::black_box(&hoard);
        },
    });
    ids.write_tsv(job.output());
}
