//! The normal form of conditions: its meaning, its limits, and its travels through serde.

#![allow(clippy::unwrap_used)]

use eaves::engine::{
    Attr, Condition, Expr, Intervals, Key, MAX_DEPTH, MAX_INTERVALS, MAX_TERMS, Point, TooComplex,
};
use fastrand::Rng;

fn is(attr: u8, key: Key) -> Expr {
    Expr::Test(Attr(attr), Intervals::one_of([key]))
}

fn condition(expr: &Expr) -> Condition {
    Condition::new(expr).unwrap()
}

fn random_expr(rng: &mut Rng, depth: u32) -> Expr {
    if depth == 0 || rng.u32(0..4) == 0 {
        let keys = Intervals::one_of((0..rng.u32(0..4)).map(|_| rng.i64(0..3)));
        return Expr::Test(Attr(rng.u8(0..3)), if rng.bool() { keys.complement() } else { keys });
    }
    let parts = (0..rng.u32(0..4)).map(|_| random_expr(rng, depth - 1)).collect();
    if rng.bool() { Expr::All(parts) } else { Expr::Any(parts) }
}

fn holds(expr: &Expr, point: &Point) -> bool {
    match expr {
        Expr::Test(attr, keys) => {
            point.get(*attr).is_some_and(|key| keys.iter().any(|range| range.contains(&key)))
        }
        Expr::All(parts) => parts.iter().all(|part| holds(part, point)),
        Expr::Any(parts) => parts.iter().any(|part| holds(part, point)),
    }
}

/// Every point that `random_expr` can tell apart.
fn all_points() -> Vec<Point> {
    let point =
        |number: Key| (0..3).map(move |attr| (Attr(attr), number / 6_i64.pow(attr.into()) % 6 - 1));
    (0..216).map(|number| point(number).filter(|&(_, key)| key < 4).collect()).collect()
}

#[test]
fn the_normal_form_means_what_the_expression_means() {
    let (rng, points) = (&mut Rng::with_seed(1), all_points());
    for _ in 0..500 {
        let expr = random_expr(rng, 4);
        let normal = condition(&expr);
        assert!(
            points.iter().all(|point| normal.matches(point) == holds(&expr, point)),
            "{expr:?}"
        );
        assert_eq!(normal.is_never(), !points.iter().any(|point| holds(&expr, point)), "{expr:?}");
        assert_eq!(condition(&normal.to_expr()), normal);
        assert_eq!(
            serde_json::from_str::<Condition>(&serde_json::to_string(&normal).unwrap()).unwrap(),
            normal
        );
    }
}

#[test]
fn covering_is_never_wrong_and_is_exact_for_one_term() {
    let (rng, points) = (&mut Rng::with_seed(2), all_points());
    for _ in 0..2000 {
        let [outer, inner] = [(); 2].map(|()| condition(&random_expr(rng, 2)));
        let truly = points.iter().all(|point| outer.matches(point) || !inner.matches(point));
        assert!(
            outer.covers(&inner) == truly || (truly && outer.terms().count() > 1),
            "{outer:?} {inner:?}"
        );
    }
}

#[test]
fn order_and_redundant_parts_make_no_difference() {
    let plain = Expr::Any(vec![is(0, 1), Expr::All(vec![is(1, 2), is(2, 3)])]);
    let wordy = Expr::Any(vec![
        Expr::All(vec![is(2, 3), is(1, 2), is(2, 3)]),
        Expr::All(vec![is(0, 1), is(1, 9)]),
        is(0, 1),
    ]);
    assert_eq!(condition(&plain), condition(&wordy));
}

#[test]
fn intervals_reach_the_ends_of_the_keys() {
    let ends = Intervals::one_of([Key::MAX, Key::MIN, Key::MAX - 1]);
    assert_eq!(ends.iter().collect::<Vec<_>>(), [Key::MIN..=Key::MIN, Key::MAX - 1..=Key::MAX]);
    assert_eq!(ends.complement(), Intervals::between(Key::MIN + 1, Key::MAX - 2));
    assert_eq!(ends.complement().complement(), ends);
    assert_eq!(Intervals::between(1, 0).complement(), Intervals::at_least(Key::MIN));
    let bounds: Vec<_> =
        condition(&Expr::Test(Attr(0), ends)).bounds().map(|(_, bound)| bound).collect();
    assert_eq!(bounds, [Key::MIN + 1, Key::MAX - 1]);
}

#[test]
fn a_long_or_on_one_attribute_is_one_term() {
    let many = condition(&Expr::Any((0..10_000).map(|key| is(0, key * 2)).collect()));
    assert_eq!(
        many,
        condition(&Expr::Test(Attr(0), Intervals::one_of((0..10_000).map(|key| key * 2))))
    );
}

#[test]
fn conditions_past_a_limit_are_refused() {
    let pairs = |count| {
        Expr::All(
            (0..count).map(|pair| Expr::Any(vec![is(2 * pair, 0), is(2 * pair + 1, 0)])).collect(),
        )
    };
    assert_eq!(condition(&pairs(8)).terms().count(), MAX_TERMS);
    assert_eq!(Condition::new(&pairs(9)), Err(TooComplex::Terms));
    assert_eq!(Condition::new(&pairs(32)), Err(TooComplex::Terms));
    assert!(TooComplex::Terms.to_string().contains("256"));

    let set =
        |count: usize| Expr::Test(Attr(0), Intervals::one_of((0..count as Key).map(|key| key * 2)));
    assert!(Condition::new(&set(MAX_INTERVALS)).is_ok());
    assert_eq!(Condition::new(&set(MAX_INTERVALS + 1)), Err(TooComplex::Intervals));

    let nested = |depth| (0..depth).fold(is(0, 0), |inner, _| Expr::All(vec![inner]));
    assert!(Condition::new(&nested(MAX_DEPTH)).is_ok());
    assert_eq!(Condition::new(&nested(MAX_DEPTH + 1)), Err(TooComplex::Depth));

    assert_eq!(Condition::new(&Expr::All(vec![pairs(8); 1000])), Err(TooComplex::Work));
}

#[test]
fn what_arrives_through_serde_is_checked() {
    let read =
        |text: &str| serde_json::from_str::<Condition>(text).map_err(|error| error.to_string());
    assert_eq!(
        read("[[[1,[[5,9],[0,6]]]]]"),
        Ok(condition(&Expr::Test(Attr(1), Intervals::between(0, 9))))
    );
    assert!(read("[[[64,[[0,1]]]]]").unwrap_err().contains("attribute 64"));
    assert!(read("[[[0,[[2,1]]]]]").unwrap_err().contains("backwards"));
    let terms: Vec<_> =
        (0..300).map(|key| format!("[[0,[[{key},{key}]]],[1,[[{key},{key}]]]]")).collect();
    assert!(read(&format!("[{}]", terms.join(","))).unwrap_err().contains("256 alternatives"));
}

#[test]
fn the_largest_condition_survives_serde() {
    let shared = (16..64).map(|attr| is(attr, 1));
    let pairs = (0..8).map(|pair| Expr::Any(vec![is(2 * pair, 0), is(2 * pair + 1, 0)]));
    let largest = condition(&Expr::All(shared.chain(pairs).collect()));
    let text = serde_json::to_string(&largest).unwrap();
    assert_eq!(serde_json::from_str::<Condition>(&text).unwrap(), largest);
}
