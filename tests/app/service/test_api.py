import re
from dataclasses import replace

import pytest

from dicom_io.ct import ct_slices


@pytest.mark.parametrize("authorization", [None, "Bearer", "Bearer wrong", b"Bearer \xe9", "Basic YTpi"])
def test_nothing_under_api_opens_without_the_token(api, authorization):
    del api.headers["Authorization"]
    assert api.get("/health").json() == {"status": "ok"}
    for path in ("/api/", "/api/v1/studies", "/api/v2/unknown", "/docs", "/openapi.json"):
        for method in ("GET", "DELETE"):
            answer = api.request(method, path, headers={"Authorization": authorization} if authorization else {})
            assert answer.status_code == 401, path


def test_the_docs_page_loads_nothing_from_another_host(api):
    page = api.get("/docs").text
    assert "://" not in page
    links = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert {link.rpartition(".")[2] for link in links} == {"js", "css", "png"}
    assert {api.get(link).status_code for link in links} == {200}


def test_pages_hold_every_study_once_newest_first(service, api, chest):
    images = [ct_slices(replace(chest, hu=chest.hu[:1]))[0] for _ in range(5)]
    service.push(images)
    uids, url = [], "/api/v1/studies?limit=2"
    while url:
        page = api.get(url)
        assert 1 <= len(page.json()) <= 2
        uids += [study["uid"] for study in page.json()]
        url = page.links.get("next", {}).get("url")
    assert uids[:5] == [image.StudyInstanceUID for image in reversed(images)]
    assert uids == [study["uid"] for study in api.get("/api/v1/studies").json()]

    service.settled(uids[0])
    declined = api.get("/api/v1/studies?status=declined").json()
    assert {study["status"] for study in declined} == {"declined"}
    assert api.get(f"/api/v1/studies/{uids[0]}/report?revision=1").status_code == 404


@pytest.mark.parametrize(
    ("path", "code"), [("/9.9", 404), ("/9.9/nodules", 404), ("?limit=0", 422), ("?status=x", 422)]
)
def test_wrong_requests(api, path, code):
    assert api.get(f"/api/v1/studies{path}").status_code == code
