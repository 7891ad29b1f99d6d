# Each write tool: the operation that it sends, and arguments that suit the `stocked` server.
WRITES = {
    "create_work_item": ("createWorkItem", {"type": "task", "title": "New"}),
    "update_work_item": (
        "updateWorkItem",
        {"id": "BRK-1", "title": "Halt", "old_text": "40", "new_text": "35"},
    ),
    "transition_work_item": ("performWorkflowAction", {"id": "BRK-1", "action": "start"}),
    "add_comment": ("addComment", {"id": "BRK-1", "body": "Done", "format": "markdown"}),
    "link_work_items": ("addLinkedItem", {"id": "BRK-2", "role": "verifies", "target": "BRK-1"}),
    "add_hyperlink": ("addHyperlink", {"id": "BRK-1", "url": "https://example.com/pull/1?a&lt;b"}),
    "record_test_result": ("addTestRecordToTestRun", {"run": "R1", "test_case": "BRK-2", "result": "passed"}),
}
