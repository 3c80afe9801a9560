"""An image is kept for each prompt that it was put for, and for as long as a session uses it."""

from datetime import timedelta

from omniloop.service.status import Reason
from router_service.store import attachments
from tests.router.in_process import until
from tests.support import refused

PNG = b"\x89PNG\r\n\x1a\n"


async def test_a_put_image_outlives_another_session_that_used_the_same_image(rig):
    mine, other = await rig.new_session(), await rig.new_session()
    image = await rig.client.put_attachment(PNG)
    await rig.run(other, "say hi", images=[PNG])
    await rig.run(other, "say again", images=[image])

    await rig.client.delete_session(other)

    assert (await rig.run(mine, "say hi", images=[image])).completed
    await rig.client.delete_session(mine)
    with refused(Reason.ATTACHMENT_NOT_FOUND):
        await rig.client.get_attachment(image.id)


async def test_an_image_that_no_prompt_uses_expires_and_a_used_one_stays(rig, monkeypatch):
    used = await rig.client.put_attachment(PNG + b"used")
    await rig.run(await rig.new_session(), "say hi", images=[used])
    await rig.stop("router")
    monkeypatch.setattr(attachments, "HOLD", timedelta(milliseconds=50))
    await rig.start_router()

    await rig.client.put_attachment(PNG + b"used")
    unused = await rig.client.put_attachment(PNG)

    await until(lambda: rig.query("SELECT * FROM attachment_holds") == [])
    with refused(Reason.ATTACHMENT_NOT_FOUND):
        await rig.client.get_attachment(unused.id)
    assert await rig.client.get_attachment(used.id) == PNG + b"used"
