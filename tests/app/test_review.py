"""Intake, review and delivery together, on real files and tables, with the analysis stood in for."""

import time
from contextlib import closing
from io import BytesIO

import pytest
from sqlalchemy import update

from app import jobs
from app.api.schemas import StudySummary
from app.clock import Clock
from app.database import Database
from app.delivery import Courier
from app.demo.pacs import SmallPacs
from app.files import Files
from app.intake import Intake
from app.outcome import Outcome
from app.review import Reviewer
from app.settings import Settings
from app.tables import Study
from app.worker import JobFailed
from dicom_io.sender import Peer
from tests.app.builders import NOT_A_CHEST, analysed
from tests.app.orthanc import free_ports
from tests.dicom_io.series import changed, enhanced, images


class Site:
    """One study's way through the service. It is its own worker, and each analysis ends as `outcome` says."""

    closed = False

    def __init__(self, folder):
        (self.port,) = free_ports(1)
        self.peer = Peer("PACS", "127.0.0.1", self.port)
        self.parts = Settings(send_to=[self.peer]), Database(folder / "db"), Files(folder / "data")
        self.database, self.reviewer, self.outcome = self.parts[1], Reviewer(*self.parts, self), analysed

    def close(self):
        for part in self.parts[1:]:
            part.close()

    def run(self, job, *args):
        return self.outcome(series_uid=args[1].series_uid) if job is jobs.analyse else job(*args)

    def push(self, series):
        intake = Intake(*self.parts, Clock())
        for image in series:
            image.save_as(file := BytesIO())
            intake.store(file.getvalue())
        intake.released()

    def after(self, silence_s):
        then = time.time() - silence_s
        with self.database.write() as session:
            session.execute(update(Study).values(last_received_at=then, links_active_at=then, due_at=then))
        while fingerprint := self.reviewer.advance(1):
            self.reviewer.analyse(1, fingerprint)
        return self.study

    @property
    def study(self):
        with self.database.read() as session:
            return StudySummary.of(session.get_one(Study, 1))

    def try_to_deliver(self):
        courier = Courier(*self.parts)
        courier.resume()
        courier.deliver(str(self.peer))

    def delivered(self):
        with closing(SmallPacs(self.port)) as pacs:
            self.try_to_deliver()
        return [dataset.SeriesDescription.removeprefix("Nodulant ") for dataset in pacs.objects]


@pytest.fixture
def site(tmp_path):
    with closing(Site(tmp_path)) as site:
        yield site


def crash(**_):
    raise JobFailed("it broke")


def cut_at_the_top(**details):
    return analysed(cut=True, **details)


def numbered_from_the_top():
    return [changed([image], InstanceNumber=n)[0] for n, image in enumerate(images()[::-1], 1)]


@pytest.mark.parametrize(("description", "sent"), [("Chest", ["NOT ANALYSED"]), ("Head", [])])
def test_a_failure_is_shown_in_the_viewer_of_a_chest_and_sending_again_retries(site, description, sent):
    site.outcome = crash
    site.push(images(description=description))
    assert (site.after(61).status, site.delivered(), site.study.status) == ("failed", sent, "failed")
    site.outcome = analysed
    site.push(images(description=description)[:1])
    assert (site.after(3).nodule_count, len(site.delivered()), site.study.status) == (0, 2, "completed")


def test_a_failure_after_a_report_is_retried_too(site):
    site.push(images(SliceThickness=3))
    site.after(61)
    site.outcome, thin = crash, images(SliceThickness=3)
    site.push(changed(thin[:1], WindowCenter=0))
    assert "it broke" in site.after(61).reason
    site.outcome = analysed
    site.push(thin[:1])
    assert site.after(61).reason is None


def test_a_notice_that_gets_through_at_last_no_longer_blames_the_pacs(site):
    site.outcome = lambda **_: Outcome(reason="Too thick.", chest=True)
    site.push(images())
    site.after(61)
    site.try_to_deliver()
    assert "does not answer" in site.study.reason
    assert (site.delivered(), site.study.status, site.study.reason) == (["NOT ANALYSED"], "declined", "Too thick.")


@pytest.mark.parametrize("series", [images, lambda: images(InstanceNumber=1), lambda: numbered_from_the_top()[9:]])
def test_half_a_chest_waits_ten_minutes_though_its_association_ended_in_good_order(site, series):
    site.outcome = cut_at_the_top
    site.push(series())
    assert (site.after(590).status, site.study.revision) == ("receiving", None)
    assert site.after(601).revision == 1


@pytest.mark.parametrize(
    "series", [lambda: images(description="Abdomen"), numbered_from_the_top, lambda: enhanced(images())]
)
def test_a_series_that_was_scanned_short_waits_one_minute(site, series):
    site.outcome = cut_at_the_top
    site.push(series())
    assert site.after(61).revision == 1


def test_first_slices_without_lung_do_not_condemn_the_chest(site):
    site.outcome = lambda **_: NOT_A_CHEST
    site.push(images()[:4])
    assert (site.after(3).status, site.after(61).status, site.delivered()) == ("receiving", "declined", [])
    site.outcome = analysed
    site.push(images()[4:])
    assert (site.after(3).reason, site.delivered()) == (None, ["report", "summary"])


def test_the_full_width_replaces_a_narrow_series_that_came_first(site):
    site.outcome = lambda **details: analysed(narrow=details["series_uid"] == "1.9", **details)
    site.push(images(series_uid="1.9", series_number=2))
    assert site.after(3).revision == 1
    site.push(images())
    assert (site.after(3).revision, site.delivered()) == (2, ["report rev 2", "summary rev 2"])


@pytest.mark.parametrize("series_uid", ["1.2.3.4", "1.9"])
def test_ct_under_another_patient_stops_the_results_at_once(site, series_uid):
    site.push(images())
    assert site.after(3).status == "delivering"
    site.push(images(patient_id="OTHER", series_uid=series_uid))
    assert site.delivered() == []
    study = site.after(61)
    assert (study.status, study.revision, site.delivered()) == ("declined", 1, [])
    assert "more than one patient ID" in study.reason


def test_series_of_two_patients_are_not_chosen_between(site):
    site.push(images() + images(patient_id="OTHER", series_uid="1.9"))
    assert (site.after(61).nodule_count, site.delivered(), site.study.status) == (None, ["NOT ANALYSED"], "declined")


def test_a_mixed_series_does_not_hold_up_a_clean_one(site):
    site.push(images() + images(series_uid="1.9")[:9] + images(patient_id="OTHER", series_uid="1.9")[9:])
    assert (site.after(3).nodule_count, site.delivered()) == (0, ["report", "summary"])
