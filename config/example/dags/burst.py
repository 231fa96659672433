"""Creates demand in the pool that the job inference follows. `make demo` triggers it once."""

import time

from airflow.sdk import DAG, task

with DAG("burst", schedule=None):

    @task(pool="inference")
    def predict(batch: int) -> None:
        print(f"Sending batch {batch} to the inference server")
        time.sleep(4)

    predict.expand(batch=list(range(8)))
