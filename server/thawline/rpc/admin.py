"""AdminService."""

import os
from asyncio import to_thread

from thawline import experiments
from thawline.domain.errors import InvalidInput, quoted
from thawline.rpc.values import finite, timestamp
from thawline.service import Service
from thawline.v1 import admin_pb2 as pb


class Admin:
    def __init__(self, service: Service) -> None:
        self._service = service

    async def get_status(self, _: pb.GetStatusRequest, deadline: float) -> pb.GetStatusResponse:
        tailer, shared = self._service.reloader.tailer, self._service.shared
        engine = tailer.engine
        return pb.GetStatusResponse(
            model_version=engine.model,
            untrained=[name for name in engine.plugins if not engine.is_trained(name)],
            log_position=tailer.head,
            lag=tailer.lag,
            item_count=len(engine.catalogue),
            database_reachable=not tailer.cut_off,
            problems=self._service.problems,
            process_id=os.getpid(),
            training=bool(shared.training.value or shared.training_wanted.value),
        )

    async def train(self, _: pb.TrainRequest, deadline: float) -> pb.TrainResponse:
        self._service.shared.training_wanted.value = True
        return pb.TrainResponse()

    async def list_models(self, _: pb.ListModelsRequest, deadline: float) -> pb.ListModelsResponse:
        models = self._service.models
        versions, current = await to_thread(models.versions), await to_thread(models.current)
        return pb.ListModelsResponse(
            models=[
                pb.Model(
                    version=str(version.number),
                    create_time=timestamp(version.time),
                    passed=version.live,
                    current=version == current,
                    report=finite(version.report),
                )
                for version in versions
            ]
        )

    async def pin_model(self, message: pb.PinModelRequest, deadline: float) -> pb.PinModelResponse:
        if not message.version:
            await to_thread(self._service.models.unpin)
        elif message.version.isdecimal() and len(message.version) < 10:
            await to_thread(self._service.models.pin, int(message.version))
        else:
            raise InvalidInput(f"version {quoted(message.version)} is not a model's number")
        return pb.PinModelResponse()

    async def get_experiment_results(
        self, message: pb.GetExperimentResultsRequest, deadline: float
    ) -> pb.GetExperimentResultsResponse:
        await self._service.flush()
        config, store = self._service.config, self._service.store
        report = await to_thread(experiments.report, config, store, message.experiment)
        return pb.GetExperimentResultsResponse(
            verdict=report.verdict,
            summary=report.summary,
            report=finite(report.model_dump(mode="json")),
        )
