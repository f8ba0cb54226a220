use super::*;

fn page(
    wire: &mut Wire,
    cursor: Option<&str>,
    names: &[&str],
    next: Option<&str>,
) -> (Definitions, Manifest) {
    let tools: Vec<_> = names.iter().map(|name| json!({ "name": name })).collect();
    only(
        wire.ask("tools/list", json!({ "cursor": cursor }))
            .answer(json!({ "tools": tools, "nextCursor": next })),
    )
}

#[test]
fn overlapping_pages_with_an_empty_cursor_make_one_list() {
    let wire = &mut Wire::default();
    for is_again in [false, true] {
        assert!(page(wire, None, &["a", "b"], Some("")).0.partial);
        assert!(page(wire, Some(""), &["b", "c"], Some("x")).0.partial);
        let (report, manifest) = page(wire, Some("x"), &[], None);
        assert_eq!((report.partial, report.mid_session), (false, is_again));
        assert!(manifest.flaws.is_empty() && tools(&manifest) == ["a", "b", "c"]);
    }
}

#[test]
fn a_last_page_outside_a_chain_is_not_the_whole_list() {
    let wire = &mut Wire::default();
    page(wire, None, &["a"], Some("2"));
    assert!(page(wire, Some("3"), &["c"], None).0.partial);
    assert!(!page(wire, Some("2"), &["b"], None).0.partial);
    assert!(page(wire, Some("2"), &["b"], None).0.partial);
}

#[test]
fn an_unfinished_first_listing_ends_when_a_page_changes() {
    let wire = &mut Wire::default();
    assert!(!page(wire, None, &["a"], Some("2")).0.mid_session);
    assert!(!page(wire, None, &["a"], Some("2")).0.mid_session);
    assert!(page(wire, None, &["a", "new"], Some("2")).0.mid_session);
}

#[test]
fn two_definitions_of_one_name_stay_visible_across_pages() {
    let wire = &mut Wire::default();
    page(wire, None, &["a"], Some("2"));
    let other = json!({ "tools": [{ "name": "a", "description": "Other." }] });
    assert!(is_not_inspected(&wire.ask("tools/list", json!({ "cursor": "2" })).answer(other)));
}
